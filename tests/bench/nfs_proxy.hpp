// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Stands before an NFSv3 server, and lets a test see and change each call and reply.

#include <rpcrdma/nfs.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <functional>
#include <thread>
#include <vector>

namespace rpcrdma::test {

class nfs_proxy {
public:
  using bytes = std::vector<std::byte>;
  /// Gets a whole RPC message, and where its arguments or results start. It runs on the proxy's
  /// thread.
  using editor = std::function<void(std::uint32_t procedure, bytes& rpc, std::size_t start)>;

  nfs_proxy(const url& upstream, editor on_call, editor on_reply)
      : on_call_(std::move(on_call)), on_reply_(std::move(on_reply)),
        client_(engine_, upstream, {.transport = {.binding = nfs_binding()}}),
        server_(engine_, "iwarp://127.0.0.1:0", [this](request call) { forward(std::move(call)); },
                {.transport = {.binding = nfs_binding()}}),
        thread_([this] { engine_.run(); }) {}
  nfs_proxy(const nfs_proxy&) = delete;
  nfs_proxy& operator=(const nfs_proxy&) = delete;
  ~nfs_proxy() { engine_.stop(); }

  [[nodiscard]] std::string address() const { return server_.address().to_string(); }

private:
  static message edited(const editor& edit, std::uint32_t procedure, const message& rpc,
                        std::size_t start) {
    bytes copy(rpc.size());
    rpc.copy_to(0, copy);
    if (edit)
      edit(procedure, copy, start);
    message out;
    out.append(copy);
    return out;
  }

  void forward(request call) {
    message onward =
        edited(on_call_, call.header().procedure, call.body(), call.arguments().offset());
    client_.call(std::move(onward),
                 [this, call = std::move(call)](const error& failure, const reply& answer) mutable {
                   if (!failure)
                     call.reply(edited(on_reply_, call.header().procedure, answer.body(),
                                       answer.results().offset()));
                 });
  }

  editor on_call_;
  editor on_reply_;
  context context_;
  engine engine_{context_};
  client client_;
  server server_;
  std::jthread thread_;
};

} // namespace rpcrdma::test
