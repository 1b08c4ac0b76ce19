// SPDX-License-Identifier: BSD-3-Clause
//
// The CLIENT. A calling thread encodes, hands the message to the engine's thread, sleeps until the
// call completes, and decodes.
#include "rpcbind/entry.hpp"
#include "tirpc/engine_thread.hpp"
#include "tirpc/rdma_url.hpp"
#include "tirpc/status.hpp"
#include "tirpc/xdr_stream.hpp"

#include <array>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <random>

namespace rpcrdma::tirpc {
namespace {

/// An XDR routine and what it works on. As in libtirpc, no routine means no data.
struct xdr_object {
  xdr_object(xdrproc_t how, void* what) noexcept
      : routine(how != nullptr ? how : xdr_routine(xdr_void)), where(static_cast<char*>(what)) {}

  xdrproc_t routine;
  char* where;
};

/// Gives nothing for a negative time-out. libtirpc's own clients ignore one above 100,000,000
/// seconds, and wait only as long as the call before did. Here it counts as that many.
std::optional<std::chrono::microseconds> to_duration(const timeval& time) noexcept {
  constexpr std::chrono::seconds longest(100'000'000);
  if (time.tv_sec < 0 || time.tv_usec < 0)
    return std::nullopt;
  const auto whole = std::min(std::chrono::seconds(time.tv_sec), longest);
  return whole + std::min<std::chrono::microseconds>(std::chrono::microseconds(time.tv_usec),
                                                     longest - whole);
}

timeval to_timeval(std::chrono::microseconds time) noexcept {
  return {.tv_sec = static_cast<time_t>(time / std::chrono::seconds(1)),
          .tv_usec = static_cast<suseconds_t>((time % std::chrono::seconds(1)).count())};
}

/// Gives a failure that has no more to it than libtirpc's status a text as well.
rpc_err explained(rpc_err status, errc code, bool may_have_run) {
  c::report(error(code, clnt_sperrno(status.re_status), may_have_run));
  return status;
}

/// Runs a step that calls the application's XDR routine or authenticator. One that throws has
/// failed, so the call gets the status `on_throw`, and the exception's text as its last error.
template <class F>
rpc_err run_user_code(clnt_stat on_throw, errc code, bool may_have_run, const F& step) {
  rpc_err status = make_status(on_throw);
  if (const error thrown = failure_of([&] { status = step(); }))
    c::report(error(code, clnt_sperrno(on_throw) + (": " + thrown.detail()), may_have_run));
  return status;
}

class caller {
public:
  caller(const url& address, rpcprog_t program, rpcvers_t version, const settings& wanted);
  caller(const caller&) = delete;
  caller& operator=(const caller&) = delete;
  ~caller();

  CLIENT* handle() noexcept { return &handle_; }

private:
  static caller& of(CLIENT* handle) noexcept { return *static_cast<caller*>(handle->cl_private); }

  void connect(const url& address, const settings& wanted);
  void disconnect() noexcept;
  void fill_handle();

  clnt_stat call(rpcproc_t procedure, xdr_object arguments, xdr_object results,
                 timeval timeout) noexcept;
  rpc_err attempt(rpcproc_t procedure, xdr_object arguments, xdr_object results,
                  std::chrono::nanoseconds timeout, bool& refreshed);
  std::chrono::nanoseconds choose_timeout(const timeval& given);
  rpc_err encode_call(message& rpc_call, rpcproc_t procedure, xdr_object arguments);
  rpc_err encode_header(XDR* stream, rpcproc_t procedure);
  reply exchange(message rpc_call, std::chrono::nanoseconds timeout);
  rpc_err decode_reply(const message& body, xdr_object results, bool& refreshed);
  rpc_err check_reply_header(rpc_msg& header, bool& refreshed);
  bool control(u_int request, void* value);

  CLIENT handle_{};
  std::string url_;
  std::string netid_;
  transport_address server_;

  std::mutex mutex_; ///< Guards these, and the state of `cl_auth`.
  std::uint32_t program_;
  std::uint32_t version_;
  std::uint32_t last_xid_ = std::random_device()();
  std::chrono::microseconds timeout_ = std::chrono::seconds(25);
  bool timeout_is_fixed_ = false;
  rpc_err last_status_{};
  unsigned calls_in_progress_ = 0;
  std::condition_variable call_ended_;

  /// The engine thread's, as is `client_`.
  std::optional<std::promise<std::pair<error, endpoint>>> connecting_;
  engine_thread thread_;
  std::optional<client> client_;
};

caller::caller(const url& address, rpcprog_t program, rpcvers_t version, const settings& wanted)
    : url_(address.to_string()), program_(program), version_(version), thread_(wanted.owner) {
  try {
    connect(address, wanted);
    fill_handle();
  } catch (...) {
    disconnect();
    throw;
  }
}

caller::~caller() {
  std::unique_lock lock(mutex_);
  call_ended_.wait(lock, [this] { return calls_in_progress_ == 0; });
  lock.unlock();
  disconnect();
}

void caller::connect(const url& address, const settings& wanted) {
  auto connected = connecting_.emplace().get_future();
  client_options options{.transport = wanted.transport, .connections = wanted.connections};
  options.on_connect = [this](const connection& link) {
    if (auto waiter = std::exchange(connecting_, std::nullopt))
      waiter->set_value({error(), link.info().peer});
  };
  options.on_close = [this, left = wanted.connections](const connection&,
                                                       const error& why) mutable {
    if (connecting_ && --left != 0)
      return; // Another may still come up.
    if (auto waiter = std::exchange(connecting_, std::nullopt))
      waiter->set_value({why, endpoint()});
  };
  thread_.invoke([&] { client_.emplace(thread_.driver(), address, std::move(options)); });

  const auto [failure, peer] = connected.get();
  if (failure)
    throw exception(failure);
  netid_ = rpcbind::netid_of(peer);
  server_ = transport_address(peer);
}

void caller::disconnect() noexcept {
  c::guarded([this] { thread_.invoke([this] { client_.reset(); }); });
}

void caller::fill_handle() {
  static CLIENT::clnt_ops operations{
      .cl_call =
          [](CLIENT* handle, rpcproc_t procedure, xdrproc_t encode, void* arguments,
             xdrproc_t decode, void* results, timeval timeout) {
            return of(handle).call(procedure, {encode, arguments}, {decode, results}, timeout);
          },
      .cl_abort = [](CLIENT*) {},
      .cl_geterr =
          [](CLIENT* handle, rpc_err* status) {
            const std::scoped_lock lock(of(handle).mutex_);
            *status = of(handle).last_status_;
          },
      .cl_freeres = [](CLIENT*, xdrproc_t routine,
                       void* results) { return free_decoded(routine, results); },
      .cl_destroy = [](CLIENT* handle) { delete &of(handle); },
      .cl_control = [](CLIENT* handle, u_int request, void* value) -> bool_t {
        bool done = false;
        c::guarded([&] { done = of(handle).control(request, value); });
        return done ? TRUE : FALSE;
      },
  };
  handle_.cl_auth = authnone_create();
  if (handle_.cl_auth == nullptr)
    throw std::bad_alloc();
  handle_.cl_ops = &operations;
  handle_.cl_private = this;
  handle_.cl_netid = netid_.data();
  handle_.cl_tp = url_.data();
}

clnt_stat caller::call(rpcproc_t procedure, xdr_object arguments, xdr_object results,
                       timeval timeout) noexcept {
  constexpr int max_refreshes = 2;
  {
    const std::scoped_lock lock(mutex_);
    ++calls_in_progress_;
  }
  rpc_err status{};
  const int failed = c::guarded([&] {
    const auto limit = choose_timeout(timeout);
    bool refreshed = true;
    for (int round = 0; refreshed && round <= max_refreshes; ++round) {
      refreshed = false;
      status = attempt(procedure, arguments, results, limit, refreshed);
    }
  });
  if (failed != RPCRDMA_OK)
    status = call_status(*rpcrdma_last_error());

  const std::scoped_lock lock(mutex_);
  last_status_ = status;
  --calls_in_progress_;
  call_ended_.notify_all(); // Under the lock, since the handle may be freed once that is released.
  return status.re_status;
}

std::chrono::nanoseconds caller::choose_timeout(const timeval& given) {
  const std::scoped_lock lock(mutex_);
  const auto limit = timeout_is_fixed_ ? timeout_ : to_duration(given).value_or(timeout_);
  if (limit.count() == 0)
    throw exception(errc::unsupported, "a time-out of zero asks for a call without a reply, which "
                                       "would never return its RPC-over-RDMA credit");
  timeout_ = limit;
  return limit;
}

rpc_err caller::attempt(rpcproc_t procedure, xdr_object arguments, xdr_object results,
                        std::chrono::nanoseconds timeout, bool& refreshed) {
  message rpc_call;
  const rpc_err status = run_user_code(RPC_CANTENCODEARGS, errc::bad_message, false,
                                       [&] { return encode_call(rpc_call, procedure, arguments); });
  if (status.re_status != RPC_SUCCESS)
    return status;
  const reply answer = exchange(std::move(rpc_call), timeout);
  return run_user_code(RPC_CANTDECODERES, errc::bad_reply, true,
                       [&] { return decode_reply(answer.body(), results, refreshed); });
}

rpc_err caller::encode_call(message& rpc_call, rpcproc_t procedure, xdr_object arguments) {
  xdr_encoder encoder(rpc_call,
                      [this](std::size_t size) { return thread_.owner().try_allocate(size); });
  if (const rpc_err status = encode_header(encoder.stream(), procedure);
      status.re_status != RPC_SUCCESS)
    return status;
  if (AUTH_WRAP(handle_.cl_auth, encoder.stream(), arguments.routine, arguments.where) == FALSE)
    return explained(make_status(RPC_CANTENCODEARGS), errc::bad_message, false);
  encoder.finish();
  return make_status(RPC_SUCCESS);
}

rpc_err caller::encode_header(XDR* stream, rpcproc_t procedure) {
  // An authenticator may read back what precedes it, so it gets a stream in plain memory.
  alignas(std::int32_t) std::array<char, wire::max_rpc_header_size> bytes{};
  XDR memory{};
  xdrmem_create(&memory, bytes.data(), bytes.size(), XDR_ENCODE);

  const std::scoped_lock lock(mutex_);
  rpc_msg start{};
  start.rm_xid = ++last_xid_;
  start.rm_call.cb_prog = program_;
  start.rm_call.cb_vers = version_;
  wire::call_header header;
  if (handle_.cl_auth == nullptr || xdr_callhdr(&memory, &start) == FALSE ||
      xdr_uint32_t(&memory, &procedure) == FALSE ||
      AUTH_MARSHALL(handle_.cl_auth, &memory) == FALSE ||
      wire::decode(std::as_bytes(std::span(bytes)), header) != wire::status::ok ||
      XDR_PUTBYTES(stream, bytes.data(), XDR_GETPOS(&memory)) == FALSE)
    return explained(make_status(RPC_CANTENCODEARGS), errc::bad_message, false);

  if (header.credential.flavor == wire::auth_flavor::gss) {
    c::report(error(errc::unsupported, "the libtirpc adapter does not carry RPCSEC_GSS"));
    return auth_status(AUTH_FAILED);
  }
  return make_status(RPC_SUCCESS);
}

reply caller::exchange(message rpc_call, std::chrono::nanoseconds timeout) {
  std::promise<std::pair<error, reply>> completion;
  auto completed = completion.get_future();
  thread_.driver().post([this, timeout, rpc_call = std::move(rpc_call),
                         completion = std::move(completion)]() mutable {
    client_->call(std::move(rpc_call), {.timeout = timeout},
                  [completion = std::move(completion)](const error& failure, reply answer) mutable {
                    completion.set_value({failure, std::move(answer)});
                  });
  });
  auto [failure, answer] = completed.get();
  if (failure)
    throw exception(failure);
  return std::move(answer);
}

rpc_err caller::decode_reply(const message& body, xdr_object results, bool& refreshed) {
  std::array<char, MAX_AUTH_BYTES> verifier{};
  rpc_msg header{};
  header.acpted_rply.ar_verf.oa_base = verifier.data();
  header.acpted_rply.ar_results.proc = xdr_routine(xdr_void);

  xdr_decoder decoder{reader(body)};
  if (xdr_replymsg(decoder.stream(), &header) == FALSE)
    return explained(make_status(RPC_CANTDECODERES), errc::bad_reply, true);
  if (const rpc_err status = check_reply_header(header, refreshed); status.re_status != RPC_SUCCESS)
    return explained(status, errc::refused, true);
  if (AUTH_UNWRAP(handle_.cl_auth, decoder.stream(), results.routine, results.where) == FALSE)
    return explained(make_status(RPC_CANTDECODERES), errc::bad_reply, true);
  return make_status(RPC_SUCCESS);
}

rpc_err caller::check_reply_header(rpc_msg& header, bool& refreshed) {
  rpc_err status{};
  _seterr_reply(&header, &status);

  const std::scoped_lock lock(mutex_);
  if (status.re_status == RPC_AUTHERROR)
    refreshed = AUTH_REFRESH(handle_.cl_auth, &header) != FALSE;
  else if (status.re_status == RPC_SUCCESS &&
           AUTH_VALIDATE(handle_.cl_auth, &header.acpted_rply.ar_verf) == FALSE)
    return auth_status(AUTH_INVALIDRESP);
  return status;
}

bool caller::control(u_int request, void* value) {
  if (request == CLSET_FD_CLOSE) // The connection does end with the handle.
    return true;
  if (value == nullptr)
    return false;
  auto* number = static_cast<std::uint32_t*>(value);
  auto* time = static_cast<timeval*>(value);

  const std::scoped_lock lock(mutex_);
  switch (request) {
  case CLSET_TIMEOUT:
    if (const auto wanted = to_duration(*time)) {
      timeout_ = *wanted;
      timeout_is_fixed_ = true;
      return true;
    }
    throw exception(errc::bad_option, "the time-out of CLSET_TIMEOUT is negative");
  case CLGET_TIMEOUT:
    *time = to_timeval(timeout_);
    return true;
  case CLGET_SERVER_ADDR:
    std::memcpy(value, server_.view().buf, server_.view().len);
    return true;
  case CLGET_SVC_ADDR:
    *static_cast<netbuf*>(value) = server_.view();
    return true;
  case CLGET_XID: // Of the previous call.
    *number = last_xid_;
    return true;
  case CLSET_XID: // Of the next call.
    last_xid_ = *number - 1;
    return true;
  case CLGET_VERS:
    *number = version_;
    return true;
  case CLSET_VERS:
    version_ = *number;
    return true;
  case CLGET_PROG:
    *number = program_;
    return true;
  case CLSET_PROG:
    program_ = *number;
    return true;
  default:
    return false;
  }
}

} // namespace

extern "C" RPCRDMA_API CLIENT* rpcrdma_clnt_create(const char* url, rpcprog_t program,
                                                   rpcvers_t version,
                                                   const rpcrdma_tirpc_options* options) {
  CLIENT* handle = nullptr;
  const int failed = c::guarded(
      [&] { handle = (new caller(rdma_url(url), program, version, settings(options)))->handle(); });
  if (failed != RPCRDMA_OK) {
    rpc_createerr.cf_error = create_status(*rpcrdma_last_error());
    rpc_createerr.cf_stat = rpc_createerr.cf_error.re_status;
  }
  return handle;
}

} // namespace rpcrdma::tirpc
