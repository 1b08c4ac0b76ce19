// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the opaque handles are. A handle is the address of a C++ object under another name, so one
// that is borrowed costs nothing.

#include "c/boundary.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <type_traits>
#include <utility>

namespace rpcrdma::c {

/// A context with its log hook, which librpcrdma-tirpc also writes to.
struct logging_context {
  explicit logging_context(const context_options& options) : log(options.log), core(options) {}

  decltype(context_options::log) log;
  context core;
};

struct named_server {
  named_server(engine& driver, const url& where, request_handler on_request, server_options options)
      : core(driver, where, std::move(on_request), std::move(options)),
        address(core.address().to_string()) {}

  server core;
  std::string address;
};

template <class Handle> struct handle_traits;

#define RPCRDMA_HANDLE(handle, object)                                                             \
  template <> struct handle_traits<handle> {                                                       \
    using type = object;                                                                           \
    static constexpr const char* name = "the " #handle " handle";                                  \
  }
RPCRDMA_HANDLE(rpcrdma_binding, std::shared_ptr<const binding>);
RPCRDMA_HANDLE(rpcrdma_buffer, buffer);
RPCRDMA_HANDLE(rpcrdma_client, client);
RPCRDMA_HANDLE(rpcrdma_connection, connection);
RPCRDMA_HANDLE(rpcrdma_context, std::shared_ptr<logging_context>);
RPCRDMA_HANDLE(rpcrdma_engine, engine);
RPCRDMA_HANDLE(rpcrdma_message, message);
RPCRDMA_HANDLE(rpcrdma_reply, reply);
RPCRDMA_HANDLE(rpcrdma_request, request);
RPCRDMA_HANDLE(rpcrdma_server, named_server);
#undef RPCRDMA_HANDLE

template <class Handle> using object_of = typename handle_traits<Handle>::type;

/// The object behind a handle. Throws `errc::bad_option` for null.
template <class Handle> object_of<Handle>& unwrap(Handle* handle) {
  return required(reinterpret_cast<object_of<Handle>*>(handle), handle_traits<Handle>::name);
}
template <class Handle> const object_of<Handle>& unwrap(const Handle* handle) {
  return required(reinterpret_cast<const object_of<Handle>*>(handle), handle_traits<Handle>::name);
}

template <class Handle> const Handle* borrowed(const object_of<Handle>& object) noexcept {
  return reinterpret_cast<const Handle*>(&object);
}
template <class Handle> Handle* handed_over(std::unique_ptr<object_of<Handle>> object) noexcept {
  return reinterpret_cast<Handle*>(object.release());
}

/// Makes a handle to what `make` returns, which is built in place. Its memory is taken first, so
/// nothing can fail once `make` has succeeded.
template <class Handle, class F> int create(Handle** result, const F& make) noexcept {
  return guarded([&] {
    required(result, "the pointer for the new handle") = nullptr;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` handles it.
    *result = reinterpret_cast<Handle*>(new object_of<Handle>(make()));
  });
}

template <class Handle> void destroy(Handle* handle) noexcept {
  delete reinterpret_cast<object_of<Handle>*>(handle);
}

/// Stores what `get` returns.
template <class T, class F> int fetch(T* result, const F& get) noexcept {
  return guarded([&] {
    T& place = required(result, "the pointer for the result");
    place = get();
  });
}

inline const connection& require_open(const connection& link) {
  if (!link.is_open())
    throw exception(errc::closed, "the connection is closed");
  return link; // NOLINT(bugprone-return-const-ref-from-parameter): it lives in a handle.
}

/// Exported for librpcrdma-tirpc.
RPCRDMA_API connection_options read_transport(const rpcrdma_connection_options* given);

} // namespace rpcrdma::c
