// RUN: miopen-gen --conv-config "conv -n 1 -c 4 -H 6 -W 6 -k 8 -y 3 -x 3 -p 1 -q 1 -F 1 --bias 1" -o %t.conv
// RUN: miopen-opt %t.conv --perf_config 16,8,8,4,2,2 -miopen-kernel-pipeline -miopen-comment-phases -o %t
// RUN: FileCheck %s --check-prefix=GPU < %t && miopen-run --verify %t
// RUN: miopen-opt %t.conv --emit=opencl \
// RUN:   --perf_config cpu:lanes=8,rows=4,vectors=1,m_per_block=8,n_per_block=40,k_per_block=36,a=direct \
// RUN:   | FileCheck %s --check-prefix=CPU

// GPU:      miopen.comment = "Fetch filter into a_next."
// GPU:      miopen.comment = "Fetch input into b_next."
// GPU:      miopen.comment = "Initialize sums."
// GPU:      scf.for %slab
// GPU-NEXT: miopen.comment = "Stage a_next in a_local."
// GPU:      miopen.comment = "Stage b_next in b_local."
// GPU:      miopen.barrier
// GPU:      miopen.comment = "Fetch filter into a_next."
// GPU:      miopen.comment = "Read a_local into a_values."
// GPU:      miopen.comment = "Multiply a_values by b_values into sums."
// GPU:      miopen.comment = "Store sums, with bias, to output."

// CPU: // Pack input into b_panels.
// CPU: // Multiply filter by b_panels, keeping the sums in registers.
// CPU: hot_loop(k < 36)
// CPU: // Store {{.*}}, with bias, to output.
