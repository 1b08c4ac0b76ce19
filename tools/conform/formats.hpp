// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Results as text, JSON and JUnit XML. In all three, a peer's bytes are escaped.

#include "conform/report.hpp"

namespace rpcrdma::conform {

[[nodiscard]] std::string list_as_text(const run_record& run);
[[nodiscard]] std::string list_as_json(const run_record& run);

// These need every case to have its outcome.
[[nodiscard]] std::string case_as_text(const case_record& record);
[[nodiscard]] std::string summary_as_text(const run_record& run);
[[nodiscard]] std::string run_as_json(const run_record& run);
[[nodiscard]] std::string run_as_junit(const run_record& run);

} // namespace rpcrdma::conform
