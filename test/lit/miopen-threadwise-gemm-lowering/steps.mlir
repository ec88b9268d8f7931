// A 4x3 tile takes four steps of k in a trip, and the row that is left over takes one.
// RUN: miopen-gen --conv-config "conv -n 1 -c 22 -k 24 -H 10 -W 10 -y 1 -x 1 -u 2 -v 2 -F 1 --in_layout NHWC --fil_layout NHWC --out_layout NHWC" \
// RUN:   | miopen-opt -miopen-kernel-pipeline -o %t \
// RUN:     --perf_config cpu:lanes=8,vector=m,rows=4,vectors=3,m_per_block=24,n_per_block=25,k_per_block=22,b=direct,c=direct
// RUN: miopen-opt %t --emit=opencl | FileCheck %s
// RUN: miopen-run --verify %t

// CHECK:         #pragma unroll 4
// CHECK-NEXT:    for (long k = 0; hot_loop(k < 22); k++)
// These rows lie at uneven distances. Each has its own pointer, or LLVM would add their offsets as a vector.
// CHECK-COUNT-4: = (input + input_base{{[_0-9]*}})[k];
// CHECK-NOT:     #pragma unroll
// CHECK:         for (long k_1 = 0; hot_loop(k_1 < 22); k_1++)
