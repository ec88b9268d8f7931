// Just enough of CUDA for g++ to compile our kernels, and to run them on one processor.
//
// Blocks run one after the other. Each thread of a block has a stack of its own, and runs until its next
// barrier before the next thread starts. So a missing barrier gives a wrong result every time.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() OnCpu::wait_at(__LINE__)

static struct { unsigned x; } blockIdx, threadIdx;

namespace OnCpu {

enum Status { OK, WRONG_ARGUMENTS, DIVERGENT_BARRIER };
const int MOST_THREADS = 1024, STACK_BYTES = 256 * 1024, END_OF_BLOCK = 0;

static unsigned blocks, threads, started;
static int awaited_line;
static void (*kernel)(void **);
static void **arguments;
static char *stacks;
static jmp_buf waiting[MOST_THREADS], host;

static void run_thread();

// A context only starts a thread. Jumps are much cheaper, since they leave the signal mask alone.
static void switch_to(unsigned thread) {
  threadIdx.x = thread;
  if (thread < started) _longjmp(waiting[thread], 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks + started++ * STACK_BYTES;
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, run_thread, 0);
  setcontext(&context);
}

static void wait_at(int line) {
  if (threadIdx.x == 0) awaited_line = line;
  if (line != awaited_line) _longjmp(host, 1);
  const bool is_last = threadIdx.x == threads - 1;
  if (is_last && line == END_OF_BLOCK && ++blockIdx.x == blocks) _longjmp(host, 1);
  if (!_setjmp(waiting[threadIdx.x])) switch_to(is_last ? 0 : threadIdx.x + 1);
}

static void run_thread() {
  for (;;) {
    kernel(arguments);
    wait_at(END_OF_BLOCK);
  }
}

template <typename... Parameters, size_t... I>
void call(void (*function)(Parameters...), void **values, std::index_sequence<I...>) {
  function(*(Parameters *)values[I]...);
}

// `values` points to each argument, as for cuLaunchKernel. `sizes` has their bytes, and ends with a zero.
template <auto FUNCTION, typename... Parameters>
Status launch(void (*)(Parameters...), unsigned grid, unsigned block, void **values, const size_t *sizes) {
  const size_t wanted[] = {sizeof(Parameters)..., 0};
  for (size_t i = 0; i <= sizeof...(Parameters); i++)
    if (sizes[i] != wanted[i]) return WRONG_ARGUMENTS;
  kernel = [](void **given) { call(FUNCTION, given, std::index_sequence_for<Parameters...>()); };
  arguments = values, blocks = grid, threads = block, started = blockIdx.x = 0;
  stacks = (char *)malloc((size_t)threads * STACK_BYTES);
  if (!_setjmp(host)) switch_to(0);
  free(stacks);
  return blockIdx.x == blocks ? OK : DIVERGENT_BARRIER;
}

}  // namespace OnCpu

#define LAUNCHER(name)                                                                       \
  extern "C" int Launch_##name(unsigned grid, unsigned block, void **values, size_t *sizes) { \
    return OnCpu::launch<name>(name, grid, block, values, sizes);                            \
  }
