// RUN: miopen-opt %s --split-input-file --verify-diagnostics | miopen-opt --split-input-file | FileCheck %s

// CHECK-LABEL: func @ops
// CHECK: miopen.fill_value %arg0 {value = 0x{{[fF]+}}800000 : f32}
// CHECK: miopen.fused_epilogue %arg2 (%arg1 : memref<2xf32>) : memref<2xf16> to memref<2xf32> {
// CHECK: miopen.reduction "max" (%{{.*}}) to %{{.*}} : (memref<2x8xf32>) to memref<2xf32> {
// CHECK: miopen.map (%arg1, %arg2) to %arg3 : (memref<2xf32>, memref<2xf16>) to memref<2xf32> {
func.func @ops(%a: memref<2x8xf32>, %b: memref<2xf32>, %c: memref<2xf16>, %d: memref<2xf32>) {
  %padded = miopen.fill_value %a {value = 0xFF800000 : f32} : memref<2x8xf32> to memref<2x8xf32>
  %target = miopen.fused_epilogue %c (%b : memref<2xf32>) : memref<2xf16> to memref<2xf32> {
  ^bb0(%sum: f32, %bias: f32):
    %0 = arith.addf %sum, %bias : f32
    %1 = arith.truncf %0 : f32 to f16
    miopen.yield %1 : f16
  }
  miopen.reduction "max" (%padded) to %target : (memref<2x8xf32>) to memref<2xf32> {
  ^bb0(%x: f32):
    miopen.yield %x : f32
  }
  miopen.map (%b, %c) to %d : (memref<2xf32>, memref<2xf16>) to memref<2xf32> {
  ^bb0(%x: f32, %y: f16):
    %0 = arith.extf %y : f16 to f32
    %1 = math.powf %x, %0 : f32
    miopen.yield %1 : f32
  }
  return
}

// -----

func.func @wrong_yield(%a: memref<2xf32>, %b: memref<2xf16>) {
  // expected-error @below {{the region must yield f16, but yields f32}}
  miopen.map (%a) to %b : (memref<2xf32>) to memref<2xf16> {
  ^bb0(%x: f32):
    miopen.yield %x : f32
  }
  return
}

// -----

func.func @unknown_op(%a: memref<2xi32>, %b: memref<2xi32>) {
  // expected-error @below {{arith.divui is not among the scalar ops}}
  miopen.map (%a) to %b : (memref<2xi32>) to memref<2xi32> {
  ^bb0(%x: i32):
    %0 = arith.divui %x, %x : i32
    miopen.yield %0 : i32
  }
  return
}

// -----

func.func @unknown_combiner(%a: memref<2x8xf32>, %b: memref<2xf32>) {
  // expected-error @below {{unknown combiner "mean"}}
  miopen.reduction "mean" (%a) to %b : (memref<2x8xf32>) to memref<2xf32> {
  ^bb0(%x: f32):
    miopen.yield %x : f32
  }
  return
}
