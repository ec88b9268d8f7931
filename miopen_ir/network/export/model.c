// The model's interface. It reads the tables above, and is the same for every model.

enum { PAGE_BYTES = 2 << 20, ERROR_BYTES = 512 };

struct exported_model {
  pthread_mutex_t lock;  // Runs share the model's memory, so they take turns.
  char *memory;
  kernel_argument table[BUFFER_COUNT + 1];
};

static _Thread_local char latest_message[ERROR_BYTES];

static void *fail(const char *what, const char *why) {
  snprintf(latest_message, sizeof latest_message, "%s: %s", what, why);
  return NULL;
}

static char *allocate(size_t bytes) {
  void *memory;
  if (posix_memalign(&memory, PAGE_BYTES, bytes + 1) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

// Each word is mixed with its position before it is added, so that no simple change cancels another.
static uint64_t checksum(const char *bytes, size_t size) {
  uint64_t sum = 0;
  for (size_t index = 0; index < size / 8; index++) {
    uint64_t word;
    memcpy(&word, bytes + 8 * index, 8);
    word = (word + index) * CHECKSUM_FACTOR;
    sum += (word ^ word >> 32) * CHECKSUM_FACTOR;
  }
  return sum;
}

// Fills `weights` with the whole file. Returns what is wrong with the file, or NULL.
static const char *read_weights(FILE *file, char *weights) {
  const size_t size = fread(weights, 1, WEIGHTS_BYTES + 1, file);
  if (ferror(file)) return strerror(errno);
  if (size < sizeof weights_header || memcmp(weights, weights_header, MAGIC_BYTES) != 0)
    return "this is not a file of weights from miopen-compile";
  if (memcmp(weights, weights_header, sizeof weights_header) != 0)
    return "these are the weights of another model or of another compilation, or their header is damaged";
  if (size < WEIGHTS_BYTES) return "the file is damaged: it is too short";
  if (size > WEIGHTS_BYTES) return "the file is damaged: it is too long";
  if (checksum(weights, size) != WEIGHTS_CHECKSUM) return "the file is damaged: its checksum is wrong";
  return NULL;
}

// Gives each buffer its address, and runs the launches that depend on the weights alone.
static int prepare(struct exported_model *model, char *weights, char *passing) {
  char *const starts[] = {[IN_MODEL] = model->memory, [IN_WEIGHTS] = weights, [IN_PASSING] = passing};
  for (long slot = 0; slot < BUFFER_COUNT; slot++) {
    const struct place *place = &places[slot];
    model->table[slot].buffer = starts[place->region] + place->offset;
    if (place->copied_bytes) memcpy(model->table[slot].buffer, weights + place->copied_from, place->copied_bytes);
  }
  return run_launches(preparing_launches, PREPARING_COUNT, model->table, 0, NULL);
}

void EXPORTED(destroy)(struct exported_model *model) {
  if (!model) return;
  pthread_mutex_destroy(&model->lock);
  free(model->memory);
  free(model);
}

static __attribute__((noinline)) struct exported_model *create(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) return fail(path, strerror(errno));
  struct exported_model *model = calloc(1, sizeof *model);
  if (model) {
    pthread_mutex_init(&model->lock, NULL);
    model->memory = allocate(MODEL_BYTES);
  }
  char *weights = allocate(WEIGHTS_BYTES), *passing = allocate(PASSING_BYTES);
  const char *no_memory = "there is not enough memory for the model";
  const char *fault = model && model->memory && weights && passing ? read_weights(file, weights) : no_memory;
  if (!fault && prepare(model, weights, passing) != 0) fault = no_memory;
  fclose(file);
  free(weights);
  free(passing);
  if (!fault) return model;
  EXPORTED(destroy)(model);
  return fail(path, fault);
}

#if defined(__AVXVNNI__)
#include <cpuid.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <sys/auxv.h>
#endif

// The name of an instruction set that this file was built for and the processor lacks, or NULL.
static const char *missing_instructions(void) {
#define REQUIRE(set) \
  if (!__builtin_cpu_supports(set)) return set
#ifdef __AVX2__
  REQUIRE("avx2");
#endif
#ifdef __AVX512VL__
  REQUIRE("avx512vl");
#endif
#ifdef __AVX512VNNI__
  REQUIRE("avx512vnni");
#endif
#ifdef __AVX512BF16__
  REQUIRE("avx512bf16");
#endif
#ifdef __AVXVNNI__  // Clang 15's built-in function does not know this name.
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) || !(eax & bit_AVXVNNI)) return "avxvnni";
#endif
#ifdef __ARM_FEATURE_DOTPROD
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return "dotprod";
#endif
  return NULL;
}

// This does little itself, since the compiler may use the instructions that it asks about anywhere.
struct exported_model *EXPORTED(create)(const char *weights_path) {
  const char *missing = missing_instructions();
  if (missing) return fail("this processor lacks instructions that the model uses", missing);
  return weights_path ? create(weights_path) : fail("cannot create the model", "the path is NULL");
}

static int overlap(const void *first, size_t first_bytes, const void *second, size_t second_bytes) {
  const uintptr_t a = (uintptr_t)first, b = (uintptr_t)second;
  return first_bytes && second_bytes && a < b + second_bytes && b < a + first_bytes;
}

// Returns what is wrong with a run's arrays, or NULL.
static const char *check_arrays(const void *const *inputs, void *const *outputs) {
  for (long i = 0; i < INPUT_COUNT; i++)
    if (!inputs || (!inputs[i] && input_bytes[i])) return "an input is NULL";
  for (long o = 0; o < OUTPUT_COUNT; o++) {
    if (!outputs || (!outputs[o] && output_bytes[o])) return "an output is NULL";
    for (long i = 0; i < INPUT_COUNT; i++) {
      const int in_place = updated_input[o] == i && outputs[o] == inputs[i];
      if (!in_place && overlap(outputs[o], output_bytes[o], inputs[i], input_bytes[i]))
        return "an output overlaps an input";
    }
    for (long other = 0; other < o; other++)
      if (overlap(outputs[o], output_bytes[o], outputs[other], output_bytes[other])) return "two outputs overlap";
  }
  return NULL;
}

int EXPORTED(run)(struct exported_model *model, const int64_t *sizes, const void *const *inputs,
                  void *const *outputs) {
  const char *fault = model ? check_arrays(inputs, outputs) : "the model is NULL";
  if (!fault) {
    pthread_mutex_lock(&model->lock);
    fault = hand_over(model->table, inputs, outputs);
    if (!fault && run_launches(launches, LAUNCH_COUNT, model->table, 0, NULL) != 0)
      fault = "there is not enough memory";
    if (!fault) hand_back(model->table, outputs);
    pthread_mutex_unlock(&model->lock);
  }
  if (fault) fail("cannot run the model", fault);
  return fault != NULL;
}

const char *EXPORTED(error)(void) { return latest_message; }
