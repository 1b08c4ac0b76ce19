// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// An engine's rdma_cm event channel.
//
// Each event is copied and acknowledged before anyone sees it. So its receiver may destroy or
// migrate an identifier, which would otherwise wait for that acknowledgement for ever.

#include "fabric/fabric.hpp"
#include "fabric/verbs/removal_watch.hpp"

#include <rdma/rdma_cma.h>

#include <memory>
#include <string_view>
#include <vector>

namespace rpcrdma::fabric::verbs {

struct cm_deleter {
  void operator()(rdma_cm_id* id) const noexcept { rdma_destroy_id(id); }
  void operator()(rdma_event_channel* channel) const noexcept {
    rdma_destroy_event_channel(channel);
  }
};
using cm_id = std::unique_ptr<rdma_cm_id, cm_deleter>;
using cm_channel = std::unique_ptr<rdma_event_channel, cm_deleter>;

struct cm_event {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr; ///< A new one, for a connect request.
  std::vector<std::byte> private_data{};
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
};

/// What an identifier's `context` points to.
class cm_client : public detail::list_link<cm_client> {
public:
  virtual void on_event(cm_event event) = 0;
  /// The kernel refuses the channel, and no event will come again.
  virtual void on_channel_lost(int number) = 0;
  /// Null unless its identifier is bound to one.
  [[nodiscard]] virtual ibv_context* bound_device() const noexcept = 0;

protected:
  ~cm_client() = default;
};

class event_channel {
public:
  /// The engine's channel, opened if need be. `action` starts the text of what it throws.
  [[nodiscard]] static std::shared_ptr<event_channel> of(event_loop& loop, std::string_view action);

  event_channel(event_loop& loop, cm_channel channel);

  /// Throws `exception`.
  [[nodiscard]] cm_id create_id(cm_client& client, std::string_view action);
  /// Moves an identifier here, with its waiting events. Returns an errno.
  [[nodiscard]] int adopt(rdma_cm_id& id, cm_client& client) noexcept;

private:
  void dispatch();
  void report_removal();

  cm_channel channel_;
  detail::watch watch_;
  detail::intrusive_list<cm_client> clients_;
  bool lost_ = false;
  removal_watch removals_;
};

/// Sets a one-byte or `int` option of RDMA_OPTION_ID. Throws `exception`.
template <class T>
void set_id_option(rdma_cm_id& id, int option, T value, std::string_view action) {
  if (rdma_set_option(&id, RDMA_OPTION_ID, option, &value, sizeof value) != 0)
    throw exception(errc::unsupported, std::string(action) + ": setting an rdma_cm option: " +
                                           posix::errno_text(errno));
}

/// librdmacm does not write to the addresses that it takes.
inline sockaddr* cm_address(const endpoint& address) noexcept {
  return const_cast<sockaddr*>(address.data()); // NOLINT(*-const-cast)
}

} // namespace rpcrdma::fabric::verbs
