// Classifies an image with an ImageNet model that takes one 3x224x224 image, such as ResNet-50.
//
//   miopen-compile resnet50.onnx -o out    (with --shape x=1x3x224x224 if the model names its batch)
//   cc classify.c -Iout -Lout -lmodel -Wl,-rpath,"$PWD/out" -o classify
//   ./classify out/model.weights cat.ppm
//
// The image is a binary PPM file of any size, which `convert cat.jpg cat.ppm` makes.

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { SIDE = 224, LARGEST_SIDE = 16384, CLASSES = MODEL_OUTPUT_0_ELEMENTS, SHOWN = 5 };
_Static_assert(MODEL_INPUT_0_BYTES == 3 * SIDE * SIDE * sizeof(float), "the model must take one image");

static const float mean[3] = {0.485f, 0.456f, 0.406f}, deviation[3] = {0.229f, 0.224f, 0.225f};
static float image[3][SIDE][SIDE], scores[CLASSES];

// Reads a number of the file's header, which may follow comments. Returns -1 if there is none.
static int read_number(FILE *file) {
  int number;
  char mark[2];
  while (fscanf(file, " %1[#]", mark) == 1)
    if (fscanf(file, "%*[^\n]") == EOF) return -1;
  return fscanf(file, "%6d", &number) == 1 ? number : -1;
}

// Fills `image` with the middle square of the picture, by its nearest pixels. Returns 0 on failure.
static int read_image(FILE *file) {
  if (fgetc(file) != 'P' || fgetc(file) != '6') return 0;
  const int width = read_number(file), height = read_number(file), brightest = read_number(file);
  if (width < 1 || height < 1 || width > LARGEST_SIDE || height > LARGEST_SIDE || brightest != 255) return 0;
  fgetc(file);
  unsigned char(*pixels)[width][3] = malloc(height * sizeof *pixels);
  const int is_whole = pixels && fread(pixels, sizeof *pixels, height, file) == (size_t)height;
  const int square = width < height ? width : height;
  for (int y = 0; is_whole && y < SIDE; y++)
    for (int x = 0; x < SIDE; x++) {
      const int row = (height - square) / 2 + y * square / SIDE, column = (width - square) / 2 + x * square / SIDE;
      for (int c = 0; c < 3; c++) image[c][y][x] = (pixels[row][column][c] / 255.0f - mean[c]) / deviation[c];
    }
  free(pixels);
  return is_whole;
}

static int by_falling_score(const void *first, const void *second) {
  const float a = scores[*(const int *)first], b = scores[*(const int *)second];
  return (a < b) - (a > b);
}

int main(int count, char **words) {
  if (count != 3) {
    fprintf(stderr, "usage: %s WEIGHTS IMAGE.ppm\n", words[0]);
    return 2;
  }
  FILE *file = fopen(words[2], "rb");
  if (!file || !read_image(file)) {
    fprintf(stderr, "error: cannot read %s as a binary PPM image of 8 bits\n", words[2]);
    return 1;
  }
  fclose(file);

  model *network = model_create(words[1]);
  const void *inputs[] = {image};
  void *outputs[] = {scores};
  if (!network || model_run(network, NULL, inputs, outputs) != 0) {
    fprintf(stderr, "error: %s\n", model_error());
    return 1;
  }
  model_destroy(network);

  static int classes[CLASSES];
  for (int i = 0; i < CLASSES; i++) classes[i] = i;
  qsort(classes, CLASSES, sizeof *classes, by_falling_score);
  for (int i = 0; i < SHOWN && i < CLASSES; i++) printf("class %d: %.4f\n", classes[i], scores[classes[i]]);
  return 0;
}
