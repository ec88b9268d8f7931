// RUN: miopen-opt -split-input-file -verify-diagnostics %s | FileCheck %s

// A is M x K here, so it gets a view. B and C are already as miopen.gemm wants them.
// CHECK: #transform_map0 = {{.*}}(d0, d1, d2) -> (d0, d2, d1){{.*}} bounds = [1, 3, 2] -> [1, 2, 3]
// CHECK-LABEL: func.func @gemm
// CHECK-NEXT: %0 = miopen.transform %arg0 by [#transform_map0]
// CHECK-NEXT: miopen.gemm %arg2 = %0 * %arg1 {arch = "gfx90a", num_cu = 104 : i32} :
func.func @gemm(%a: memref<1x2x3xf32>, %b: memref<1x3x4xf32>, %c: memref<1x2x4xf32>) {
  rock.gemm %c = %a * %b features = "dot|atomic_add" storeMethod = set {rock.arch = "gfx90a", numCU = 104 : i32}
    : memref<1x2x4xf32> = memref<1x2x3xf32> * memref<1x3x4xf32>
  return
}

// -----

// CHECK-LABEL: func.func @generic_gemm
// CHECK-NEXT: miopen.gemm %arg2 = %arg0 * %arg1 :
func.func @generic_gemm(%a: memref<1x3x2xf32>, %b: memref<1x3x4xf32>, %c: memref<1x2x4xf32>) {
  "rock.gemm"(%a, %b, %c) <{aTransposed, features = #rock<GemmFeatures none>, storeMethod = #rock<StoreMethod set>}>
    : (memref<1x3x2xf32>, memref<1x3x4xf32>, memref<1x2x4xf32>) -> ()
  return
}

// -----

// CHECK-LABEL: func.func @bytes
// CHECK: miopen.fused_epilogue
// CHECK: arith.trunci %{{.*}} : i32 to i8
// CHECK: miopen.gemm {{.*}} : memref<1x2x4xi32> = memref<1x3x2xi8> * memref<1x3x4xi8>
func.func @bytes(%a: memref<2x3xi8>, %b: memref<3x4xi8>, %c: memref<2x4xi8>) {
  rock.gemm %c = %a * %b storeMethod = set : memref<2x4xi8> = memref<2x3xi8> * memref<3x4xi8>
  return
}

// -----

func.func @unknown_store(%a: memref<2x2xf32>, %c: memref<2x2xf32>) {
  // expected-error @+1 {{'storeMethod' must be set, atomic_add or atomic_max}}
  rock.gemm %c = %a * %a storeMethod = add : memref<2x2xf32> = memref<2x2xf32> * memref<2x2xf32>
  return
}

// -----

func.func @store_on_our_gemm(%a: memref<1x2x2xf32>, %c: memref<1x2x2xf32>) {
  // expected-error @+1 {{does not support 'storeMethod'}}
  miopen.gemm %c = %a * %a {storeMethod = #rock<StoreMethod atomic_add>}
    : memref<1x2x2xf32> = memref<1x2x2xf32> * memref<1x2x2xf32>
  return
}

// -----

func.func @sizes(%a: memref<3x2xf32>, %b: memref<3x4xf32>, %c: memref<2x4xf32>) {
  // expected-error @+1 {{K is 2 in A, but 4 in B}}
  rock.gemm %c = %a * tr %c storeMethod = set : memref<2x4xf32> = memref<3x2xf32> * memref<2x4xf32>
  return
}

// -----

// An inline map need not call its source's dimensions what the source does.
// CHECK: <ConstDim{1, 2} [] at [] -> ["row"] at [0]>
// CHECK: (d0) -> (d0 mod 3){{.*}}<Broadcast{3} ["long"] at [0] -> ["column"] at [0]>
// CHECK-LABEL: func.func @inline
func.func @inline(%x: memref<2x3xf32>) {
  %0 = rock.transform %x by <affine_map<(d0) -> (1, d0)> by [
    <ConstDim{1, 2} [] at [] -> ["row"] at [0]>, <PassThrough ["column"] at [0] -> ["column"] at [1]>]
    bounds = [3] -> [2, 3]> : memref<2x3xf32> to memref<3xf32>
  %1 = rock.transform %0 by <affine_map<(d0) -> (d0 mod 3)> by [<Broadcast{3} ["long"] at [0] -> ["dim0"] at [0]>]
    bounds = [7] -> [3]> : memref<3xf32> to memref<7xf32>
  return
}

// -----

// CHECK-LABEL: func.func @standard_ops
// CHECK: memref.alloc() {alignment = 64 : i64} : memref<6xf32>
// CHECK-COUNT-2: output_shape [2, 3]
// CHECK: memref.copy
// CHECK: arith.maximumf
// CHECK: arith.minimumf
func.func @standard_ops(%x: f32) {
  %0 = memref.alloc() alignment = 64 : memref<6xf32>
  %1 = memref.expand_shape %0 [[0, 1]] : memref<6xf32> into memref<2x3xf32>
  %2 = memref.expand_shape %0 [[0, 1]] output_shape [2, 3] : memref<6xf32> into memref<2x3xf32>
  memref.copy %1, %2 : memref<2x3xf32> to memref<2x3xf32>
  %3 = arith.maxf %x, %x : f32
  %4 = arith.minf %x, %x : f32
  return
}

// -----

// CHECK-LABEL: func.func @configs
// CHECK-NEXT: miopen.fill %arg0 {perf_config = "v2:64,32,32,4,2,2,2"}
// CHECK-NEXT: miopen.fill %arg0 {perf_config = "v2:64,32,32,4,2,2,2"}
// CHECK-NEXT: miopen.fill %arg0 {perf_config = "matrix:instruction=any16,m_per_block=16,n_per_block=16,m_per_wave=16,n_per_wave=16,kpack=1,split_k=5"}
// CHECK-NEXT: miopen.fill %arg0 {perf_config = "matrix:instruction=any16,m_per_block=32,kpack_per_block=8"}
// CHECK-NEXT: miopen.fill %arg0 :
func.func @configs(%c: memref<4xf32>) {
  miopen.fill %c {perf_config = "v2:64,32,32,4,2,2,2"} : memref<4xf32>
  miopen.fill %c {perf_config = "v3:64,32,32,4,2,2,2,1,2"} : memref<4xf32>
  miopen.fill %c {perf_config = "v2:16,16,4,16,16,1,5,1,1"} : memref<4xf32>
  miopen.fill %c {perf_config = "v4:32,64,8,32,32,16,4,1,1,2,0,0,1,1"} : memref<4xf32>
  // expected-remark @+1 {{must divide}}
  miopen.fill %c {perf_config = "v3:256,32,32,4,4,4,1,1,2"} : memref<4xf32>
  return
}

// -----

// CHECK: func.func @wanted({{.*}} {xdlopsV2 = true}
// CHECK: func.func @unwanted({{.*}} {xdlopsV2 = false}
func.func @wanted(%c: memref<4xf32>) attributes {features = #rock<GemmFeatures mfma|dot>} {
  miopen.fill %c : memref<4xf32>
  return
}

func.func @unwanted(%c: memref<4xf32>) attributes {features = #rock<GemmFeatures dot>} {
  miopen.fill %c {features = #rock<GemmFeatures mfma>} : memref<4xf32>
  return
}
