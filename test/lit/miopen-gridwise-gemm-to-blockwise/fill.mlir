// A fill with gaps takes one short row at a step, so that no vector straddles two rows.
// RUN: miopen-gen --conv-config "conv -n 2 -c 3 -k 4 -H 13 -W 14 -y 1 -x 1 -u 2 -v 2 -F 2" \
// RUN:   | miopen-opt --arch cpu --perf_config cpu:lanes=8,rows=3,vectors=1,m_per_block=3,n_per_block=8,k_per_block=4 \
// RUN:     -miopen-affix-params -miopen-conv-to-gemm -miopen-gemm-to-gridwise -miopen-gridwise-gemm-to-blockwise -o %t
// RUN: FileCheck %s < %t
// RUN: miopen-run --verify %t

// The odd rows whole, and then every other pixel of the even ones.
// CHECK: scf.for %row
// CHECK: miopen.window {{.*}} : memref<1x1x14xf32> to memref<1x1x16xf32>
// CHECK: scf.for %row
// CHECK: miopen.window {{.*}} : memref<1x1x7xf32> to memref<1x1x8xf32>
