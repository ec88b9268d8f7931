"""What every CUDA source starts with.

CUDA's own vectors, such as `float4`, have no operators and at most four lanes, so the source brings its own.
They behave as OpenCL's do, which lets the writer spell arithmetic alike in every language.
"""

PRELUDE = """\
#define HELPER static __device__ __forceinline__
#define EACH_LANE(lanes) _Pragma("unroll") for (int i = 0; i < lanes; i++)
#ifdef __CUDA_ARCH__
#pragma nv_diag_suppress declared_but_not_referenced
#endif

// floatx4 is a vector of 4 floats. Its lanes are registers, and only a load or a store moves them together.
template <typename T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  T lanes[N];
};
typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef long long slong;
#define VECTORS(T) \\
  typedef Vector<T, 2> T##x2; typedef Vector<T, 4> T##x4; \\
  typedef Vector<T, 8> T##x8; typedef Vector<T, 16> T##x16;
VECTORS(float) VECTORS(slong) VECTORS(int) VECTORS(uint) VECTORS(ushort) VECTORS(schar) VECTORS(uchar)

// The body of a function that returns `value`, an expression in the lane i, for each of N lanes.
#define RETURN_LANES(T, value) Vector<T, N> result; EACH_LANE(N) result.lanes[i] = value; return result;

template <typename T, int N> HELPER Vector<T, N> splat(T x) { RETURN_LANES(T, x) }
template <typename T, typename S, int N> HELPER Vector<T, N> convert_lanes(Vector<S, N> x) {
  RETURN_LANES(T, (T)x.lanes[i])
}
template <typename T, typename S> HELPER T as_type(S x) {
  T result;
  memcpy(&result, &x, sizeof(T));
  return result;
}
template <typename T, typename S, int N> HELPER Vector<T, N> as_type(Vector<S, N> x) {
  RETURN_LANES(T, as_type<T>(x.lanes[i]))
}
template <typename T, int N>
HELPER Vector<T, N> blend_lanes(Vector<int, N> mask, Vector<T, N> a, Vector<T, N> b) {
  RETURN_LANES(T, mask.lanes[i] ? a.lanes[i] : b.lanes[i])
}

// A scalar operand stands for itself in every lane. A comparison gives a vector of 0 and -1.
#define OPERATOR(op, Result, sign) \\
  template <typename T, int N> HELPER Vector<Result, N> operator op(Vector<T, N> a, Vector<T, N> b) { \\
    RETURN_LANES(Result, sign(a.lanes[i] op b.lanes[i])) \\
  } \\
  template <typename T, int N, typename S> HELPER Vector<Result, N> operator op(Vector<T, N> a, S b) { \\
    return a op splat<T, N>(b); \\
  } \\
  template <typename T, int N, typename S> HELPER Vector<Result, N> operator op(S a, Vector<T, N> b) { \\
    return splat<T, N>(a) op b; \\
  }
OPERATOR(+, T, +) OPERATOR(-, T, +) OPERATOR(*, T, +) OPERATOR(/, T, +) OPERATOR(%, T, +)
OPERATOR(&, T, +) OPERATOR(|, T, +) OPERATOR(^, T, +) OPERATOR(<<, T, +) OPERATOR(>>, T, +)
OPERATOR(==, int, -) OPERATOR(<, int, -) OPERATOR(<=, int, -)
OPERATOR(!=, int, -) OPERATOR(>, int, -) OPERATOR(>=, int, -)
template <typename T, int N> HELPER Vector<T, N> operator-(Vector<T, N> x) { RETURN_LANES(T, -x.lanes[i]) }
template <typename T, int N> HELPER void operator+=(Vector<T, N> &a, Vector<T, N> b) { a = a + b; }

#ifndef NAN
#define NAN as_type<float>(0x7fc00000)
#endif
#ifndef INFINITY
#define INFINITY as_type<float>(0x7f800000)
#endif
"""
