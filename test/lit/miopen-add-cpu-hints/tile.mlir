// RUN: miopen-gen --conv-config "conv -n 1 -c 6 -k 8 -H 6 -W 6 -y 1 -x 1 -u 2 -v 2 -F 1 --in_layout NHWC --fil_layout NHWC --out_layout NHWC" -o %t.conv
// RUN: miopen-opt %t.conv -miopen-kernel-pipeline -miopen-add-cpu-hints -o %t \
// RUN:   --perf_config cpu:lanes=8,vector=m,rows=4,vectors=1,m_per_block=8,n_per_block=9,k_per_block=6,b=direct,c=direct
// RUN: FileCheck %s < %t && miopen-run --verify %t
// RUN: miopen-opt %t.conv -miopen-kernel-pipeline -miopen-add-cpu-hints --perf_config 16,8,8,4,2,2 | FileCheck %s --check-prefix=GPU

// CHECK:         miopen.launch {{.*}} scalar_index_bits = 64
// CHECK:         scf.for %k {{.*}} iter_args
// CHECK:         {row_pointer}
// CHECK:         } {hot

// GPU:     miopen.launch
// GPU-NOT: {{scalar_index_bits|row_pointer|hot}}
