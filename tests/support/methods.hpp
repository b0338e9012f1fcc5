#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include <tilemeans/fit.hpp>

#include "src/model/model_file.hpp"
#include "tests/support/reference.hpp"

namespace tilemeans::testing {

struct Method {
  std::string name;
  Options options;
};

/// Small fits on the CPU that between them take every path of every algorithm.
inline std::vector<Method> every_method(std::int64_t k) {
  const Options base{.k = k, .max_iter = 4, .seed = 5, .execution = {.device = Device::cpu()}};
  std::vector<Method> methods;
  const auto add = [&](const char* name) -> Options& {
    return methods.emplace_back(Method{name, base}).options;
  };
  add("lloyd").n_init = 2;
  add("cosine").metric = Metric::cosine;
  add("sample").sample = 10 * k;
  add("hierarchical").algorithm = Algorithm::hierarchical;

  Options& batches = add("minibatch");
  batches.algorithm = Algorithm::minibatch;
  batches.batch_size = 10 * k;
  batches.init = Init::random;
  batches.max_iter = 2;

  Options& mixed = add("hierarchical cosine on a sample");
  mixed.algorithm = Algorithm::hierarchical;
  mixed.metric = Metric::cosine;
  mixed.sample = 20 * k;
  mixed.init = Init::random;
  return methods;
}

/// Also compares the models' files, and the sizes.
inline ::testing::AssertionResult same_fit(const Result& actual, const Result& expected) {
  if (actual.model.to_bytes() != expected.model.to_bytes())
    return ::testing::AssertionFailure() << "the models differ";
  if (actual.cluster_sizes != expected.cluster_sizes || actual.imbalance != expected.imbalance ||
      actual.converged != expected.converged) {
    return ::testing::AssertionFailure() << "the sizes or the convergence differ";
  }
  return same_bytes(actual, expected);
}

}  // namespace tilemeans::testing
