// RUN: miopen-opt %s -split-input-file -verify-diagnostics

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{operand #0 (%later) is used before its definition}}
  %early = miopen.cast %later through f16 : memref<4xf32> to memref<4xf32>
  %later = miopen.cast %x through f16 : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{operand #0 (%self) is used before its definition}}
  %self = miopen.cast %self through f16 : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{use of undefined value '%nowhere'}}
  %0 = miopen.cast %nowhere through f16 : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{operand #0 (%inner) is used before its definition, or outside its scope}}
  %0 = miopen.cast %inner through f16 : memref<4xf32> to memref<4xf32>
  miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {
    %inner = miopen.alloc "local" : memref<4xf32>
  }
  return
}

// -----

func.func @f(%x: memref<5xf32>) {
  // expected-error @+1 {{operand is used with type memref<4xf32>}}
  %0 = miopen.cast %x through f16 : memref<4xf32> to memref<4xf32>
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  // expected-error @+1 {{a block of 'func.func' must end with a terminator}}
  %0 = miopen.cast %x through f16 : memref<4xf32> to memref<4xf32>
}

// -----

func.func @twice() {
  return
}
// expected-error @+1 {{redefinition of symbol 'twice'}}
func.func @twice() {
  return
}
