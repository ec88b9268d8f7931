// A sum of 2,048 terms is cut into four runs. Each starts from zero, and is then added to the total.
// RUN: miopen-gen --conv-config "conv -n 1 -c 2048 -k 1 -H 1 -W 1 -y 1 -x 1 -F 1" \
// RUN:   | miopen-opt -miopen-kernel-pipeline -o %t --perf_config direct:lanes=1,vector=n
// RUN: miopen-opt %t --emit=opencl | FileCheck %s
// RUN: miopen-run --verify %t

// CHECK:      for ({{.*}}part < 4
// CHECK:        float [[SUM:sum[_0-9]*]] = 0.0f;
// CHECK:        for ({{.*}}k < 512
// CHECK:        [[TOTAL:total[_0-9]*]] = [[TOTAL]] + [[SUM]];
