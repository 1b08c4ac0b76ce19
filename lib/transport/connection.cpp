// SPDX-License-Identifier: BSD-3-Clause
#include "transport/channel.hpp"

#include <fmt/format.h>

namespace rpcrdma {

std::string connection_info::to_string() const {
  if (device == "tcp")
    return peer.to_string() + " on tcp";
  return fmt::format("{} on {}, inline {} out and {} in, registration {}, remote invalidation {}",
                     peer.to_string(), device, send_threshold, receive_threshold,
                     rpcrdma::to_string(registration), remote_invalidation ? "on" : "off");
}

bool connection::is_open() const noexcept { return channel_ && channel_->is_open(); }

const connection_info& connection::info() const noexcept {
  static const connection_info none;
  return channel_ ? channel_->info() : none;
}

std::uint32_t connection::credits() const noexcept { return is_open() ? channel_->credits() : 0; }

std::shared_ptr<void> connection::user_data() const noexcept {
  if (!channel_)
    return nullptr;
  const std::scoped_lock lock(channel_->user_data_mutex);
  return channel_->user_data;
}

void connection::set_user_data(std::shared_ptr<void> data) const noexcept {
  if (!channel_)
    return;
  const std::scoped_lock lock(channel_->user_data_mutex);
  channel_->user_data.swap(data); // The old state may hold this very handle, so it goes last.
}

void connection::close() const {
  if (is_open())
    channel_->close();
}

call_id connection::call(message callback_call, const call_options& options,
                         reply_handler on_reply) const {
  detail::call_table* calls = channel_ ? channel_->callbacks() : nullptr;
  if (calls == nullptr)
    throw exception(errc::no_backchannel,
                    is_open() ? "only a server sends callbacks"
                              : "the connection is closed, and its backchannel with it");
  return calls->submit(std::move(callback_call), options, std::move(on_reply));
}

void connection::cancel(call_id id) const {
  if (detail::call_table* calls = channel_ ? channel_->callbacks() : nullptr)
    calls->cancel(id);
}

} // namespace rpcrdma
