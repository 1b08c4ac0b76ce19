// SPDX-License-Identifier: BSD-3-Clause
#include "transport/listener.hpp"

#include "fabric/rejection.hpp"
#include "transport/rdma_channel.hpp"
#include "transport/tcp/channel.hpp"

namespace rpcrdma::detail {
namespace {

class rdma_arrival final : public arrival {
public:
  explicit rdma_arrival(std::unique_ptr<fabric::connect_request> asking) noexcept
      : asking_(std::move(asking)) {}

  [[nodiscard]] endpoint peer() const override { return asking_->peer(); }
  void refuse_as_full() override { asking_->reject(fabric::server_full_private_data()); }
  std::shared_ptr<channel> make_channel(const channel_setup& setup) override {
    return made_ = std::make_shared<rdma_channel>(setup);
  }
  void accept() override { made_->accept(*asking_); }

private:
  std::unique_ptr<fabric::connect_request> asking_;
  std::shared_ptr<rdma_channel> made_;
};

class tcp_arrival final : public arrival {
public:
  explicit tcp_arrival(sockets::accepted_socket asking) noexcept : asking_(std::move(asking)) {}

  [[nodiscard]] endpoint peer() const override { return asking_.peer; }
  std::shared_ptr<channel> make_channel(const channel_setup& setup) override {
    return made_ = std::make_shared<tcp::channel>(setup);
  }
  void accept() override { made_->accept(std::move(asking_.socket), asking_.peer); }

private:
  sockets::accepted_socket asking_;
  std::shared_ptr<tcp::channel> made_;
};

} // namespace

listener::listener(event_loop& loop, const url& address, const connection_options& options,
                   arrival_sink on_arrival)
    : on_arrival_(std::move(on_arrival)) {
  const endpoint local = address.resolve().front();
  if (address.scheme == scheme::tcp)
    socket_.emplace(loop, scheme::tcp, local, options.tos,
                    [this](std::uint32_t) { accept_sockets(); });
  else
    fabric_ = fabric::provider_for(loop, address.scheme)
                  .listen(local, {options.connect_timeout, options.tos},
                          [this](std::unique_ptr<fabric::connect_request> asking) {
                            on_arrival_(std::make_unique<rdma_arrival>(std::move(asking)));
                          });
}

void listener::accept_sockets() {
  for (int count = 0; count < sockets::listening_socket::accepts_per_turn; ++count) {
    std::optional<sockets::accepted_socket> accepted = socket_->accept();
    if (!accepted)
      return;
    on_arrival_(std::make_unique<tcp_arrival>(std::move(*accepted)));
  }
}

} // namespace rpcrdma::detail
