// The words of a model file, in the order of SvmType and of KernelType.
#pragma once

#include <string>
#include <vector>

namespace widemargin::libsvm {

inline std::vector<std::string> type_names() { return {"c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"}; }
inline std::vector<std::string> kernel_names() { return {"linear", "polynomial", "rbf", "sigmoid", "precomputed"}; }

}  // namespace widemargin::libsvm
