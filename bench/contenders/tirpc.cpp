// SPDX-License-Identifier: BSD-3-Clause
// libtirpc at its best: the largest buffers that it takes, no Nagle delay, XDR routines that move
// whole blocks, and no allocation for a call.

#include "contenders/sockets.hpp"

#include <rpc/rpc.h>

#include <array>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace rpcrdma::bench {
namespace {

constexpr unsigned tirpc_buffer_size = 256 * 1024;

/// Arguments or results: fields, then any payload.
struct tirpc_message {
  std::array<std::byte, max_fields_size> fields{};
  std::size_t fields_size = 0;
  std::span<std::byte> payload{};
};

bool move_opaque(XDR* xdr, std::span<std::byte> bytes) {
  return xdr_opaque(xdr, reinterpret_cast<char*>(bytes.data()), u_int(bytes.size())) != 0;
}

bool_t xdr_tirpc_message(XDR* xdr, tirpc_message* body) {
  return bool_t(move_opaque(xdr, std::span(body->fields).first(body->fields_size)) &&
                move_opaque(xdr, body->payload));
}

/// xdrproc_t is variadic, so no routine has its type.
xdrproc_t message_routine() {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(xdr_tirpc_message));
}

class tirpc_client final : public requester {
public:
  tirpc_client(const setup& client, lane& work) : lane_(&work), socket_(connect_socket(client)) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    getpeername(socket_.get(), reinterpret_cast<sockaddr*>(&peer), &size);
    const netbuf address{size, size, &peer};
    handle_ = clnt_vc_create(socket_.get(), &address, nfs_program, nfs_version, tirpc_buffer_size,
                             tirpc_buffer_size);
    if (handle_ == nullptr)
      throw std::runtime_error(clnt_spcreateerror("libtirpc"));
  }
  ~tirpc_client() override { clnt_destroy(handle_); }

  void issue(slot& next) override { next_ = &next; }

  void progress(std::chrono::nanoseconds limit) override {
    if (next_ == nullptr)
      return std::this_thread::sleep_for(limit);
    slot& current = *std::exchange(next_, nullptr);
    const order& call = current.call;
    tirpc_message arguments{.fields_size = arguments_size(call.op)};
    tirpc_message results{.fields_size = results_size(call.op)};
    (call.op == operation::write ? arguments : results).payload = current.payload;
    encode_arguments(call, arguments.fields.data());
    const clnt_stat status =
        clnt_call(handle_, rpcproc_t(call.op), message_routine(), &arguments, message_routine(),
                  &results, (timeval{call_timeout.count(), 0}));
    require_ok(static_cast<nfs_status>(wire::load32(results.fields.data())));
    if (status != RPC_SUCCESS)
      throw std::runtime_error(std::string("libtirpc: ") + clnt_sperrno(status));
    require_results(call, results.fields);
    lane_->complete(current);
  }

private:
  lane* lane_;
  descriptor socket_;
  CLIENT* handle_;
  slot* next_ = nullptr;
};

/// One server thread: what `svc_run` does, for its share of the connections.
class tirpc_worker {
public:
  tirpc_worker(const workload& load, const file_image& file, socket_inbox& inbox)
      : file_(&file), inbox_(&inbox), sink_(load.op == operation::write ? load.size : 0) {
    current = this;
  }
  tirpc_worker(const tirpc_worker&) = delete;
  tirpc_worker& operator=(const tirpc_worker&) = delete;
  ~tirpc_worker() {
    while (!open_.empty()) {
      SVCXPRT* transport = open_.begin()->second;
      svc_destroy(transport);
    }
    current = nullptr;
  }

  void run(const std::stop_token& stop) {
    ready_.add(inbox_->fd(), {.fd = -1});
    while (!stop.stop_requested()) {
      for (const epoll_event& event : ready_.wait(requester::no_limit)) {
        if (event.data.fd >= 0)
          svc_getreq_common(event.data.fd);
        else if (const int socket = inbox_->take(); socket >= 0)
          adopt(socket);
      }
    }
  }

private:
  void adopt(int fd) {
    static std::mutex setting_up; // svc_register has no lock of its own.
    const std::scoped_lock lock(setting_up);
    SVCXPRT* transport = svc_fd_create(fd, tirpc_buffer_size, tirpc_buffer_size);
    if (transport == nullptr) {
      ::close(fd);
      throw std::runtime_error("libtirpc: svc_fd_create failed");
    }
    open_[fd] = transport;
    // libtirpc destroys a transport whose peer has gone, and has no other way to tell us.
    original_ = transport->xp_ops;
    operations_ = *original_;
    operations_.xp_destroy = [](SVCXPRT* closing) {
      current->open_.erase(closing->xp_fd);
      current->inbox_->note_closed();
      current->original_->xp_destroy(closing);
    };
    transport->xp_ops = &operations_;
    // With protocol 0, rpcbind is not told.
    if (svc_register(transport, nfs_program, nfs_version, dispatch, 0) == 0)
      throw std::runtime_error("libtirpc: svc_register failed");
    ready_.add(fd, {.fd = fd});
  }

  static void dispatch(svc_req* call, SVCXPRT* transport) {
    if (const auto op = operation_of(call->rq_proc))
      current->answer(*op, transport);
    else
      svcerr_noproc(transport);
  }

  void answer(operation op, SVCXPRT* transport) const {
    tirpc_message arguments{.fields_size = arguments_size(op), .payload = sink_.bytes()};
    const bool whole = svc_getargs(transport, message_routine(), &arguments) != 0;
    const auto asked = decode_arguments(op, arguments.fields);
    if (!whole || !asked)
      return svcerr_decode(transport);
    const nfs_status status = file_->judge(*asked, arguments.payload);
    tirpc_message results{.fields_size = results_size(op, status)};
    encode_results(*asked, status, results.fields.data());
    if (op == operation::read && status == nfs_status::ok)
      results.payload = file_->range(*asked);
    svc_sendreply(transport, message_routine(), &results);
  }

  using operations = std::remove_cvref_t<decltype(*SVCXPRT::xp_ops)>;
  static inline thread_local tirpc_worker* current = nullptr;

  const file_image* file_;
  socket_inbox* inbox_;
  page_block sink_;
  ready_set ready_;
  std::map<int, SVCXPRT*> open_;
  const operations* original_ = nullptr;
  operations operations_{};
};

} // namespace

std::unique_ptr<requester> tirpc_requester(const setup& client, lane& work) {
  if (work.slots.size() != 1)
    throw exception(errc::bad_option, "libtirpc takes a thread for each call in flight");
  return std::make_unique<tirpc_client>(client, work);
}

std::unique_ptr<service> tirpc_service(const setup& server) {
  const auto file = std::make_shared<file_image>(server.load.size);
  return serve_sockets(server, [load = server.load, file](auto& inbox, const auto& stop) {
    tirpc_worker(load, *file, inbox).run(stop);
  });
}

} // namespace rpcrdma::bench
