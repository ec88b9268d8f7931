// RUN: miopen-gen --conv-config "conv -n 1 -c 4 -H 6 -W 6 -k 8 -y 3 -x 3 -p 1 -q 1 -F 1" --perf_config 16,8,8,4,2,2 -o %t.conv
// RUN: miopen-opt %t.conv -miopen-kernel-pipeline -miopen-name-values -o %t && FileCheck %s < %t
// RUN: miopen-run --verify %t
// RUN: miopen-opt %t.conv --emit=opencl -o %t.cl && FileCheck %s --check-prefix=SOURCE < %t.cl
// RUN: FileCheck %s --check-prefix=VAGUE < %t.cl

// CHECK-DAG: miopen.in_range {{.*}} miopen.names = ["hi_inside"]
// CHECK-DAG: miopen.buffer_load {{.*}} {miopen.names = ["input_value"]}

// SOURCE-DAG: const int item_mod{{[0-9]+}} = item % {{[0-9]+}};
// SOURCE-DAG: const int along_wi = wi_part{{.*}};
// SOURCE-DAG: const float input_value = {{.*}} ? input[{{.*}}
// SOURCE-DAG: a_local[a_local_at] = a_next_value;

// VAGUE:     __kernel
// VAGUE-NOT: {{ (index|value|at|inside|mask)(_[0-9]+)? = }}
