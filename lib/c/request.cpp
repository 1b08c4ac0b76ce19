// SPDX-License-Identifier: BSD-3-Clause
// Requests.
#include "c/handles.hpp"
#include "c/headers.hpp"

namespace rpcrdma::c {
extern "C" {

RPCRDMA_API void rpcrdma_request_destroy(rpcrdma_request* request) { destroy(request); }

RPCRDMA_API int rpcrdma_request_get_header(const rpcrdma_request* request,
                                           rpcrdma_call_header* header, size_t* arguments) {
  return fetch(header, [&] {
    store_if_wanted(arguments, unwrap(request).arguments().offset());
    return to_c(unwrap(request).header());
  });
}

RPCRDMA_API int rpcrdma_request_body(const rpcrdma_request* request, const rpcrdma_message** body) {
  store_if_wanted<const rpcrdma_message*>(body, nullptr);
  return fetch(body, [&] { return borrowed<rpcrdma_message>(unwrap(request).body()); });
}

RPCRDMA_API int rpcrdma_request_connection(const rpcrdma_request* request,
                                           const rpcrdma_connection** connection) {
  store_if_wanted<const rpcrdma_connection*>(connection, nullptr);
  return fetch(connection,
               [&] { return borrowed<rpcrdma_connection>(unwrap(request).connection()); });
}

RPCRDMA_API int rpcrdma_request_reply_room(const rpcrdma_request* request, size_t* room,
                                           size_t* write_chunks) {
  return fetch(room, [&] {
    store_if_wanted(write_chunks, unwrap(request).write_chunk_count());
    return unwrap(request).reply_room();
  });
}

RPCRDMA_API int rpcrdma_request_write_chunk_room(const rpcrdma_request* request, size_t index,
                                                 size_t* room) {
  return fetch(room, [&] { return unwrap(request).write_chunk_room(index); });
}

RPCRDMA_API int rpcrdma_request_reply_buffer(rpcrdma_request* request, size_t size,
                                             rpcrdma_buffer** buffer) {
  return create(buffer, [&] { return unwrap(request).reply_buffer(size); });
}

RPCRDMA_API int rpcrdma_request_reply(rpcrdma_request* request, rpcrdma_message* answer,
                                      rpcrdma_done_fn* on_done, void* user) {
  return guarded([&] {
    message taken = std::move(unwrap(answer));
    require_open(unwrap(request).connection());
    callback<const error&> done;
    if (on_done != nullptr)
      done = [on_done, user](const error& failure) {
        on_done(user, error_argument(failure).get());
      };
    unwrap(request).reply(std::move(taken), std::move(done));
  });
}

RPCRDMA_API int rpcrdma_request_discard(rpcrdma_request* request) {
  return guarded([&] { unwrap(request).discard(); });
}

} // extern "C"
} // namespace rpcrdma::c
