// SPDX-License-Identifier: BSD-3-Clause
#include "c/boundary.hpp"

#include <array>
#include <new>
#include <stdexcept>

namespace rpcrdma::c {
namespace {

// Plain storage, so that a report cannot fail and a thread that ends has nothing to run.
thread_local std::array<char, 1024> last_detail{};
thread_local rpcrdma_error last_failure{"no error", RPCRDMA_OK, false};

int remember(int code, std::string_view detail, bool may_have_run = false) noexcept {
  last_detail[detail.copy(last_detail.data(), last_detail.size() - 1)] = '\0';
  last_failure = {last_detail.data(), code, may_have_run};
  return code;
}

} // namespace

int report(const error& failure) noexcept {
  return remember(failure.code().value(), failure.detail(), failure.may_have_run());
}

int report_exception() noexcept {
  try {
    throw;
  } catch (const exception& failure) {
    return report(failure.cause());
  } catch (const std::bad_alloc&) {
    return remember(RPCRDMA_ERR_NO_MEMORY, "out of memory");
  } catch (const std::logic_error& failure) {
    return remember(RPCRDMA_ERR_BAD_OPTION, failure.what());
  } catch (const std::exception& failure) {
    return remember(RPCRDMA_ERR_FABRIC_FAILURE, failure.what());
  } catch (...) {
    return remember(RPCRDMA_ERR_FABRIC_FAILURE, "a callback threw an exception");
  }
}

} // namespace rpcrdma::c

const rpcrdma_error* rpcrdma_last_error() { return &rpcrdma::c::last_failure; }
