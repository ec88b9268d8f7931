// Two rows of outputs, each with three taps down the column, read four rows of the input and not six.
// RUN: miopen-gen --conv-config "conv -n 2 -c 3 -k 3 -g 3 -H 4 -W 4 -y 3 -x 1 -F 1" \
// RUN:   | miopen-opt --arch cpu --perf_config direct:lanes=4,vector=n,n=8,repeat=3,unroll=1 \
// RUN:     -miopen-affix-params -miopen-conv-to-gemm -miopen-gemm-to-gridwise \
// RUN:     -miopen-gridwise-gemm-to-blockwise -miopen-threadwise-gemm-lowering -o %t
// RUN: FileCheck %s < %t
// RUN: miopen-run --verify %t

// Tiles go in the order of the input's memory: a work-group takes an image, and loops over its channels.
// CHECK:         scf.for %tile
// CHECK:         %b_tile = miopen.window %{{.*}}[%tile, d1, d2 + %group * 8]
// CHECK-COUNT-3: miopen.load %b_tile
// The first row is stored as soon as it is whole.
// CHECK-NOT:     miopen.load %b_tile
// CHECK:         miopen.store %{{.*}}, %c_tile[0, 0, lane]
// CHECK-NEXT:    miopen.load %b_tile
// CHECK-NEXT:    vector.fma
// CHECK-NEXT:    miopen.store %{{.*}}, %c_tile[0, 0, lane + 4]
