// Runs a list of launches on one team of threads.
//
// Each thread has the same contiguous share of every launch's work-groups, so that it finds the previous
// launch's results in its own cache. It then helps its neighbours with what they have not yet begun. A launch
// is over when all its work-groups are done, so nobody waits for a thread that has nothing to finish.

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

// These are what GCC turns `#pragma omp parallel` into. Calling them directly lets any compiler build a runner
// that uses the threads of libgomp, which are PyTorch's too. LLVM's and Intel's runtimes also have them.
#if defined(_OPENMP) || defined(MIOPEN_IR_WITH_LIBGOMP)
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
#else
#define GOMP_parallel(body, data, threads, flags) body(data)
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_get_thread_num() 0
#endif

// An exported model has these already, from its kernels.
#ifndef MIOPEN_IR_LINKAGE
#define MIOPEN_IR_LINKAGE
typedef union kernel_argument {
  void *buffer;
  float as_float;
  int as_int;
  long as_long;
} kernel_argument;
#endif

struct launch {
  void (*run_part)(const kernel_argument *arguments, char *local, long first, long end);
  long groups;
  long argument_count;
  const long *slots;  // For each argument, its place in the table of the whole run.
};

enum {
  CACHE_LINE = 64,
  LOCAL_BYTES = 8 << 20,  // Twice what a work-group may ask for. Pages that no kernel touches cost nothing.
  PIECES_OF_A_SHARE = 8,
  NEIGHBOURS_HELPED = 3,
  SPINS_BEFORE_YIELDING = 1000,
};

// The work-groups of all launches are numbered through, so no counter ever has to be reset.
struct counter {
  _Alignas(2 * CACHE_LINE) atomic_long value;  // Processors fetch cache lines in pairs.
};

struct team {
  struct counter done;
  struct counter *next_of_share;
  const struct launch *launches;
  long count;
  const kernel_argument *table;
  double *end_times;  // When each launch was done, or NULL if the run is not timed.
};

static pthread_key_t local_key;
static pthread_once_t local_key_once = PTHREAD_ONCE_INIT;

static void create_local_key(void) { pthread_key_create(&local_key, free); }

// The calling thread's memory for the arrays of a work-group, or NULL if there is no room.
static char *local_memory(void) {
  pthread_once(&local_key_once, create_local_key);
  void *memory = pthread_getspecific(local_key);
  if (!memory && posix_memalign(&memory, CACHE_LINE, LOCAL_BYTES) == 0) pthread_setspecific(local_key, memory);
  return memory;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void wait_until_done(struct team *team, long groups) {
  for (long spins = 0; atomic_load_explicit(&team->done.value, memory_order_acquire) < groups; spins++) {
    if (spins > SPINS_BEFORE_YIELDING) sched_yield();  // The thread that we wait for may need this core.
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
  }
}

// Runs what is left of one thread's share of a launch, whose first work-group has the number `base`.
static void run_share(struct team *team, const struct launch *launch, const kernel_argument *arguments,
                      char *local, long base, int share, int shares) {
  const long start = base + (launch->groups * share + shares - 1) / shares;
  const long end = base + (launch->groups * (share + 1) + shares - 1) / shares;
  const long piece = (end - start + PIECES_OF_A_SHARE - 1) / PIECES_OF_A_SHARE;
  atomic_long *next = &team->next_of_share[share].value;
  long seen = atomic_load_explicit(next, memory_order_relaxed), finished = 0;
  while (seen < end && start < end) {
    const long first = seen > start ? seen : start;
    const long last = first + piece < end ? first + piece : end;
    if (atomic_compare_exchange_weak(next, &seen, last)) {
      launch->run_part(arguments, local, first - base, last - base);
      finished += last - first;
      seen = last;
    }
  }
  if (!finished) return;
  // Whichever thread completes the launch notes the time, since any other may be asleep for the whole of it.
  const double now = team->end_times ? seconds_now() : 0;
  const long done = atomic_fetch_add_explicit(&team->done.value, finished, memory_order_release) + finished;
  if (team->end_times && done == base + launch->groups) team->end_times[launch - team->launches] = now;
}

static void run_as_member(struct team *team, int member, int members) {
  char *local = local_memory();
  long base = 0;
  for (long index = 0; index < team->count; index++) {
    const struct launch *launch = &team->launches[index];
    kernel_argument arguments[launch->argument_count + 1];
    for (long i = 0; i < launch->argument_count; i++) arguments[i] = team->table[launch->slots[i]];
    // The first thread always has its memory, and goes through all shares. So it can finish a launch alone.
    const int shares = member == 0 || members <= NEIGHBOURS_HELPED ? members : 1 + NEIGHBOURS_HELPED;
    const long end = base + launch->groups;
    for (int step = 0; local && step < shares; step++) {
      if (step > 0 && atomic_load_explicit(&team->done.value, memory_order_relaxed) >= end) break;
      run_share(team, launch, arguments, local, base, (member + step) % members, members);
    }
    wait_until_done(team, end);
    base = end;
  }
}

static void join_team(void *team) { run_as_member(team, omp_get_thread_num(), omp_get_num_threads()); }

// Turns each launch's end time into its duration. A launch with no work-groups has no end time.
static void to_durations(const struct launch *launches, long count, double start, double *times) {
  for (long index = 0; index < count; index++) {
    const double end = launches[index].groups ? times[index] : start;
    times[index] = end - start;
    start = end;
  }
}

// With `threads` of 0, OpenMP says how many there are. Unless `seconds` is NULL, it gets each launch's time.
// Returns 0, or 1 if there is no memory.
MIOPEN_IR_LINKAGE int run_launches(const struct launch *launches, long count, const kernel_argument *table,
                                   int threads, double *seconds) {
  if (!local_memory()) return 1;
  if (threads < 1) threads = omp_get_max_threads();
  int has_work_to_share = 0;
  for (long index = 0; index < count; index++) has_work_to_share |= launches[index].groups > 1;
  struct counter next_of_share[threads];
  for (int share = 0; share < threads; share++) atomic_init(&next_of_share[share].value, 0);
  struct team team = {{0}, next_of_share, launches, count, table, seconds};
  const double start = seconds ? seconds_now() : 0;
  if (threads > 1 && has_work_to_share)
    GOMP_parallel(join_team, &team, threads, 0);
  else
    run_as_member(&team, 0, 1);
  if (seconds) to_durations(launches, count, start, seconds);
  return 0;
}
