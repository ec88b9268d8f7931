// The model's interface. It reads the tables above, and is the same for every model.

enum { PAGE_BYTES = 2 << 20, ERROR_BYTES = 512, BUFFER_ALIGNMENT = 128 };

struct exported_model {
  pthread_mutex_t lock;  // Runs share the model's memory, so they take turns.
  char *memory, *arena;
  size_t arena_bytes;
  kernel_argument table[BUFFER_COUNT + KERNEL_SIZE_COUNT + 1];
  // If `is_sized`, the rest and the table's temporaries are those of these run-time sizes.
  int is_sized;
  int64_t sizes[SIZE_COUNT + 1];
  struct measures measures;
  struct launch launches[LAUNCH_COUNT + 1];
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

// Puts each temporary above the earlier ones that are in use at the same time. Returns the arena's size.
static size_t place_temporaries(const size_t *bytes, size_t *offsets) {
  size_t total = 0;
  for (long i = 0; i < TEMPORARY_COUNT; i++) {
    size_t offset = 0;
    for (long below = 0; below < i; below++) {
      const int are_rivals =
          temporaries[below].first <= temporaries[i].last && temporaries[i].first <= temporaries[below].last;
      if (are_rivals && offset < offsets[below] + bytes[below]) offset = offsets[below] + bytes[below];
    }
    offsets[i] = (offset + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
    if (total < offsets[i] + bytes[i]) total = offsets[i] + bytes[i];
  }
  return total;
}

// Masked loads of an image's padding are slow where they point at an unmapped page, so there are margins.
static int grow_arena(struct exported_model *model, size_t bytes) {
  free(model->arena);
  model->arena = allocate(bytes + 2 * ARENA_MARGIN_BYTES);
  if (!model->arena) return 1;
  memset(model->arena, 0, ARENA_MARGIN_BYTES);
  memset(model->arena + ARENA_MARGIN_BYTES + bytes, 0, ARENA_MARGIN_BYTES);
  model->arena_bytes = bytes;
  return 0;
}

// Sets the grids and the temporaries for these run-time sizes. Returns why it cannot, or NULL.
static const char *resize(struct exported_model *model, const int64_t *sizes) {
  int is_same = model->is_sized;
  for (long i = 0; i < SIZE_COUNT; i++) is_same = is_same && sizes && sizes[i] == model->sizes[i];
  if (is_same) return NULL;
  model->is_sized = 0;
  const char *fault = measure(sizes, &model->measures);
  if (fault) return fault;
  size_t offsets[TEMPORARY_COUNT + 1] = {0};
  const size_t bytes = place_temporaries(model->measures.temporary_bytes, offsets);
  if ((!model->arena || model->arena_bytes < bytes) && grow_arena(model, bytes) != 0)
    return "there is not enough memory";
  for (long i = 0; i < TEMPORARY_COUNT; i++)
    model->table[temporaries[i].slot].buffer = model->arena + ARENA_MARGIN_BYTES + offsets[i];
  for (long i = 0; i < KERNEL_SIZE_COUNT; i++) model->table[BUFFER_COUNT + i].as_int = model->measures.kernel_sizes[i];
  for (long i = 0; i < LAUNCH_COUNT; i++) {
    model->launches[i] = launches[i];
    model->launches[i].groups = model->measures.groups[i];
  }
  for (long i = 0; i < SIZE_COUNT; i++) model->sizes[i] = sizes[i];
  model->is_sized = 1;
  return NULL;
}

void EXPORTED(destroy)(struct exported_model *model) {
  if (!model) return;
  pthread_mutex_destroy(&model->lock);
  free(model->memory);
  free(model->arena);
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
static const char *check_arrays(const struct measures *measures, const void *const *inputs, void *const *outputs) {
  const size_t *input_bytes = measures->input_bytes, *output_bytes = measures->output_bytes;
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
  const char *fault = model ? NULL : "the model is NULL";
  if (!fault) {
    pthread_mutex_lock(&model->lock);
    fault = resize(model, sizes);
    if (!fault) fault = check_arrays(&model->measures, inputs, outputs);
    if (!fault) fault = hand_over(model->table, sizes, inputs, outputs);
    if (!fault && run_launches(model->launches, LAUNCH_COUNT, model->table, 0, NULL) != 0)
      fault = "there is not enough memory";
    if (!fault) hand_back(model->table, sizes, outputs);
    pthread_mutex_unlock(&model->lock);
  }
  if (fault) fail("cannot run the model", fault);
  return fault != NULL;
}

const char *EXPORTED(error)(void) { return latest_message; }
