// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/device_probes.hpp"

#include "doctor/message_trial.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

namespace rpcrdma::doctor {
namespace {

/// Several packets at any MTU, and far from inline.
constexpr std::size_t echo_size = std::size_t{16} << 10U;

/// The name of the shared library that has this function. Links are followed, because only the real
/// file has rdma-core's release in its name.
template <class Function> std::string library_of(Function* function) {
  Dl_info found{};
  if (::dladdr(reinterpret_cast<void*>(function), &found) == 0 || found.dli_fname == nullptr)
    return {};
  std::error_code missing;
  return std::filesystem::canonical(found.dli_fname, missing).filename();
}

device_details ask_device(ibv_context& opened, unsigned port) {
  device_details details{.verbs_library = library_of(&ibv_query_device),
                         .provider = library_of(opened.ops.post_send)};
  if (ibv_device_attr device{}; ibv_query_device(&opened, &device) == 0) {
    details.vendor = device.vendor_id;
    details.part = device.vendor_part_id;
    details.firmware = device.fw_ver;
  }
  ibv_port_attr attributes{};
  ibv_query_port(&opened, static_cast<std::uint8_t>(port), &attributes);
  if (attributes.active_mtu >= IBV_MTU_256)
    details.mtu = 128U << static_cast<unsigned>(attributes.active_mtu);
  return details;
}

} // namespace

device_details query_device(const std::string& device, unsigned port) {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  if (list == nullptr)
    return {};
  device_details details;
  for (ibv_device* each : std::span(list, static_cast<std::size_t>(count)))
    if (ibv_context* opened =
            device == ibv_get_device_name(each) ? ibv_open_device(each) : nullptr) {
      details = ask_device(*opened, port);
      ibv_close_device(opened);
    }
  ibv_free_device_list(list);
  return details;
}

echo_result echo_through(const url& local, registration mode, std::chrono::milliseconds limit) {
  echo_result result;
  try {
    loopback place({.address = local, .limit = limit});
    // A window can be invalidated by its peer or by its owner. The second is what adapters refuse.
    message_trial trial(place, {.inline_size = 1024,
                                .credits = 2,
                                .max_payload = echo_size,
                                .registration = mode,
                                .remote_invalidation = false});
    result.device = trial.info().device;
    result.used = trial.info().registration;
    trial.exchange(both_chunks, echo_size);
  } catch (const exception& failure) {
    result.failure = failure.cause();
  }
  return result;
}

} // namespace rpcrdma::doctor
