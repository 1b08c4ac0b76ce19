// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs the benchmark, and checks what holds for all of its output.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace rpcrdma::test {

inline command with(command words, const command& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

inline nlohmann::json json_from(const command& words) {
  const outcome done = run(words);
  INFO(done.err);
  REQUIRE(done.status == 0);
  return nlohmann::json::parse(done.out);
}

inline void check_figures(const nlohmann::json& got, double size) {
  CHECK(got["calls"] > 0);
  const double rate = got["calls_per_second"];
  CHECK(std::abs((rate * got["seconds"].get<double>()) - got["calls"].get<double>()) < 0.01);
  CHECK(std::abs(got["bytes_per_second"].get<double>() - (rate * size)) < 1);
  CHECK(got["p50_us"] > 0);
  CHECK(got["p50_us"] <= got["p99_us"]);
  CHECK(got["p99_us"] <= got["p999_us"]);
  CHECK(got["p999_us"] <= got["max_us"]);
}

inline void check_refusal(const command& words, int status, std::string_view cause) {
  const outcome done = run(with({"rpcrdma-bench"}, words));
  INFO(done.err);
  CHECK(done.status == status);
  CHECK(done.err.find(cause) != std::string::npos);
}

} // namespace rpcrdma::test
