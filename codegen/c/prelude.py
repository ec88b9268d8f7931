"""What every C source starts with. Types are named as in OpenCL C, so that a kernel reads alike in both."""

PRELUDE = """\
#pragma GCC diagnostic ignored "-Wpsabi"  // Only inlined functions take vectors.
#pragma GCC diagnostic ignored "-Wunused-parameter"
_Static_assert(sizeof(long) == 8, "offsets need a long of 64 bits");

// float8 is a vector of 8 floats. A comparison of vectors gives a vector of 0 and -1.
typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#define VECTOR(scalar, n) \\
  typedef scalar scalar##n __attribute__((vector_size(n * sizeof(scalar)))); \\
  typedef scalar unaligned_##scalar##n __attribute__((vector_size(n * sizeof(scalar)), aligned(1)));
#define VECTORS(scalar) VECTOR(scalar, 2) VECTOR(scalar, 4) VECTOR(scalar, 8) VECTOR(scalar, 16)
VECTORS(float) VECTORS(long) VECTORS(int) VECTORS(uint)
VECTORS(short) VECTORS(ushort) VECTORS(schar) VECTORS(uchar)

#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#define splat(scalar, n, x) ((scalar)(x) - (scalar##n){0})
#define load_vector(type, p) ((type)*(const unaligned_##type *)(p))
#define store_vector(type, p, value) (*(unaligned_##type *)(p) = (value))
#define hot_loop(x) __builtin_expect(x, 1)

#ifndef MIOPEN_IR_LINKAGE
#define MIOPEN_IR_LINKAGE
#endif
#if defined(__x86_64__) && !defined(__clang__)  // With the usual ABI, GCC prints a note that no pragma stops.
#define HELPER static inline __attribute__((always_inline, unused, ms_abi))
#else
#define HELPER static inline __attribute__((always_inline, unused))
#endif
#ifdef __clang__
#define KERNEL static __attribute__((noinline, min_vector_width(512)))
#define shuffle(n, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
// With registers allocated loop by loop, an epilogue's constants take none from the loop over k.
// Before GCC 12, this attribute drops the other flags, so the one that fuses multiply-adds is repeated.
#define KERNEL static \
  __attribute__((noinline, noclone, optimize("ira-region=all", "expensive-optimizations")))
#define shuffle(n, a, b, ...) __builtin_shuffle(a, b, (int##n){__VA_ARGS__})
#endif

// A work-group's arrays lie in the block `local`, which belongs to its thread. A thread's stack may be too
// small for them, but AddressSanitizer can watch their ends only there.
#ifdef __SANITIZE_ADDRESS__
#define local_array(scalar, name, size) scalar name[size] __attribute__((aligned(64)))
#else
#define local_array(scalar, name, size) \\
  scalar *const name = (scalar *)local; \\
  local += (size * sizeof(scalar) + 63) / 64 * 64
#endif

typedef union kernel_argument {
  void *buffer;
  float as_float;
  int as_int;
  long as_long;
} kernel_argument;
"""
