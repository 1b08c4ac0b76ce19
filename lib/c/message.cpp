// SPDX-License-Identifier: BSD-3-Clause
// Messages and replies.
#include "c/handles.hpp"
#include "c/headers.hpp"

namespace rpcrdma::c {
extern "C" {

RPCRDMA_API int rpcrdma_message_create(rpcrdma_message** message) {
  return create(message, [] { return rpcrdma::message(); });
}

RPCRDMA_API int rpcrdma_message_create_call(const rpcrdma_call_header* header,
                                            rpcrdma_message** message) {
  return create(message, [&] { return rpcrdma::message(from_c(required(header, "the header"))); });
}

RPCRDMA_API int rpcrdma_message_create_reply(const rpcrdma_reply_header* header,
                                             rpcrdma_message** message) {
  return create(message, [&] { return rpcrdma::message(from_c(required(header, "the header"))); });
}

RPCRDMA_API int rpcrdma_message_clone(const rpcrdma_message* original, rpcrdma_message** message) {
  return create(message, [&] { return unwrap(original); });
}

RPCRDMA_API void rpcrdma_message_destroy(rpcrdma_message* message) { destroy(message); }

RPCRDMA_API int rpcrdma_message_append(rpcrdma_message* message, const void* bytes, size_t length) {
  return guarded([&] { unwrap(message).append(bytes_at(bytes, length)); });
}

RPCRDMA_API int rpcrdma_message_append_u32(rpcrdma_message* message, uint32_t value) {
  return guarded([&] { unwrap(message).append_u32(value); });
}

RPCRDMA_API int rpcrdma_message_append_buffer(rpcrdma_message* message,
                                              const rpcrdma_buffer* buffer, size_t offset,
                                              size_t length) {
  return guarded([&] { unwrap(message).append(unwrap(buffer).slice(offset, length)); });
}

RPCRDMA_API int rpcrdma_message_append_range(rpcrdma_message* message, const rpcrdma_message* other,
                                             size_t offset, size_t length) {
  return guarded([&] {
    if (&unwrap(message) == &unwrap(other))
      throw exception(errc::bad_option, "a message cannot be appended to itself");
    unwrap(message).append(unwrap(other), offset, length);
  });
}

RPCRDMA_API int rpcrdma_message_append_placeable(rpcrdma_message* message,
                                                 const rpcrdma_buffer* buffer, size_t offset,
                                                 size_t length) {
  return guarded([&] { unwrap(message).append_placeable(unwrap(buffer).slice(offset, length)); });
}

RPCRDMA_API int rpcrdma_message_mark(rpcrdma_message* message, size_t offset, size_t length) {
  return guarded([&] { unwrap(message).mark(offset, length); });
}

RPCRDMA_API int rpcrdma_message_mark_absent(rpcrdma_message* message) {
  return guarded([&] { unwrap(message).mark_absent(); });
}

RPCRDMA_API int rpcrdma_message_size(const rpcrdma_message* message, size_t* size) {
  return fetch(size, [&] { return unwrap(message).size(); });
}

RPCRDMA_API int rpcrdma_message_read(const rpcrdma_message* message, size_t offset, void* to,
                                     size_t length) {
  return guarded([&] { unwrap(message).copy_to(offset, writable_bytes_at(to, length)); });
}

RPCRDMA_API int rpcrdma_message_read_u32(const rpcrdma_message* message, size_t offset,
                                         uint32_t* value) {
  return fetch(value, [&] {
    std::array<std::byte, 4> word{};
    unwrap(message).copy_to(offset, word);
    return wire::load32(word.data());
  });
}

RPCRDMA_API int rpcrdma_message_peek(const rpcrdma_message* message, size_t offset,
                                     const void** bytes, size_t* length) {
  return fetch(bytes, [&] {
    if (offset > unwrap(message).size())
      throw exception(errc::bad_option, "the offset is past the end of the message");
    reader rest(unwrap(message), offset);
    const auto together = rest.some(rest.remaining());
    required(length, "the pointer for the length") = together.size();
    return together.data();
  });
}

RPCRDMA_API void rpcrdma_reply_destroy(rpcrdma_reply* reply) { destroy(reply); }

RPCRDMA_API int rpcrdma_reply_get_header(const rpcrdma_reply* reply, rpcrdma_reply_header* header,
                                         size_t* results) {
  return fetch(header, [&] {
    store_if_wanted(results, unwrap(reply).results().offset());
    return to_c(unwrap(reply).header());
  });
}

RPCRDMA_API int rpcrdma_reply_body(const rpcrdma_reply* reply, const rpcrdma_message** body) {
  store_if_wanted<const rpcrdma_message*>(body, nullptr);
  return fetch(body, [&] { return borrowed<rpcrdma_message>(unwrap(reply).body()); });
}

RPCRDMA_API int rpcrdma_reply_splice(rpcrdma_reply* reply, size_t offset, size_t length) {
  return guarded([&] {
    if (!unwrap(reply).splice(offset, length))
      throw exception(errc::bad_reply, "the reply holds no result of " + std::to_string(length) +
                                           " bytes at offset " + std::to_string(offset));
  });
}

} // extern "C"
} // namespace rpcrdma::c
