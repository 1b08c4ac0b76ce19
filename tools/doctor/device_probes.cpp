// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/device_probes.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <infiniband/verbs.h>

#include <algorithm>
#include <optional>

namespace rpcrdma::doctor {
namespace {

constexpr std::uint32_t echo_program = 0x40000000; // The first that RFC 5531 calls transient.
/// Several packets at any MTU, and far from inline.
constexpr std::size_t echo_size = std::size_t{16} << 10U;

void echo_argument(request call) {
  reader in = call.arguments();
  const buffer copy = call.reply_buffer(std::min<std::size_t>(in.u32(), echo_size));
  in.copy(copy.bytes());
  message answer = call.start_reply();
  answer.append_placeable(copy);
  call.reply(std::move(answer));
}

echo_result run_echo(const url& local, registration mode, std::chrono::milliseconds limit) {
  const connection_options small{
      .inline_size = 1024, .credits = 2, .registration = mode, .connect_timeout = limit};
  echo_result result;
  std::optional<error> outcome;
  context owner;
  engine driver(owner);
  const server responder(driver, local, echo_argument,
                         {.transport = small, .on_accept = [&](const endpoint& peer) {
                            return peer.host() == local.host ? &driver : nullptr;
                          }});
  client_options calling{.transport = small, .reconnect_attempts = 0};
  calling.transport.source = local.host;
  calling.on_connect = [&](const connection& opened) {
    result.device = opened.info().device;
    result.used = opened.info().registration;
  };
  // A window can be invalidated by its peer or by its owner. The second is what adapters refuse.
  calling.transport.remote_invalidation = false;
  calling.on_close = [&](const connection&, const error& why) { result.failure = why; };
  client requester(driver, responder.address(), std::move(calling));

  const buffer sent = owner.allocate(echo_size);
  const buffer received = owner.allocate(echo_size);
  std::ranges::generate(sent.bytes(), [next = 0U]() mutable { return std::byte(++next % 251); });
  std::ranges::fill(received.bytes(), std::byte{0});
  message call = requester.start_call(echo_program, 1, 1);
  call.append_placeable(sent);
  requester.call(std::move(call), {.results = {&received, 1}, .timeout = limit},
                 [&](const error& failure, const reply&) { outcome = failure; });
  while (!outcome)
    driver.run_once();

  // A call whose invalidation fails has its reply all the same, so the connection is asked too.
  if (!result.failure)
    result.failure = *outcome;
  if (!result.failure && !std::ranges::equal(sent.bytes(), received.bytes()))
    result.failure = {errc::fabric_failure,
                      "the bytes that came back are not those that were sent"};
  return result;
}

} // namespace

unsigned query_active_mtu(const std::string& device, unsigned port) {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  if (list == nullptr)
    return 0;
  ibv_port_attr attributes{};
  for (ibv_device* each : std::span(list, static_cast<std::size_t>(count)))
    if (ibv_context* opened =
            device == ibv_get_device_name(each) ? ibv_open_device(each) : nullptr) {
      ibv_query_port(opened, static_cast<std::uint8_t>(port), &attributes);
      ibv_close_device(opened);
    }
  ibv_free_device_list(list);
  return attributes.active_mtu < IBV_MTU_256 ? 0
                                             : 128U << static_cast<unsigned>(attributes.active_mtu);
}

echo_result echo_through(const url& local, registration mode, std::chrono::milliseconds limit) {
  try {
    return run_echo(local, mode, limit);
  } catch (const exception& failure) {
    return {.failure = failure.cause()};
  }
}

} // namespace rpcrdma::doctor
