// Custom devices, ops and kernels, filesystem plugins and env.h. It is also valid C, though
// TensorFlow's headers for these are not.
#include <unistd.h>

#include "eager_helpers.h"
#include "graph_helpers.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/env.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

#include "parts/devices.h"
#include "parts/files.h"
#include "parts/kernels.h"

int main(int count, char** arguments) {
  begin(count, arguments);
  RUN(d1_d8_registration);
  RUN(d2_to_d6_copies_and_ops);
  RUN(d7_variables_asynchronously);
  RUN(d8_packing_and_pinning);
  RUN(v2_v3_files);
  RUN(v1_v6_temporary_names_and_libraries);
  RUN(v4_v5_clocks_and_threads);
  RUN(fs1_fs6_a_plugin_serves_its_scheme);
  RUN(fs2_to_fs5_what_a_plugin_must_have);
  RUN(k1_k2_defining_ops);
  RUN(k3_to_k5_shape_functions);
  RUN(k6_to_k9_a_kernel);
  RUN(k6_e5_e15_kernels_that_fail_or_wait);
  RUN(k6_a_library_of_kernels);
  return end();
}
