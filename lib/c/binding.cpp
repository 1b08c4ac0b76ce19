// SPDX-License-Identifier: BSD-3-Clause
// The NFS binding, and bindings that are written in C.
#include "c/handles.hpp"
#include "c/headers.hpp"

#include <rpcrdma/nfs.hpp>

struct rpcrdma_walk {
  rpcrdma::reader stream;
  rpcrdma::binding::visitor* found;
  rpcrdma::call_summary summary{};
};

namespace rpcrdma::c {
namespace {

class foreign_binding final : public binding {
public:
  explicit foreign_binding(const rpcrdma_binding_options& hooks) noexcept : hooks_(hooks) {}
  foreign_binding(const foreign_binding&) = delete;
  foreign_binding& operator=(const foreign_binding&) = delete;
  ~foreign_binding() override { run_release_hook(hooks_.on_release, hooks_.user); }

  call_summary walk_call(const wire::call_header& header, reader arguments,
                         visitor& found) const override {
    const rpcrdma_call_header call = to_c(header);
    rpcrdma_walk walk{arguments, &found};
    walk.summary.max_reply = hooks_.walk_call(hooks_.user, &call, &walk);
    return walk.summary;
  }

  void walk_reply(const wire::call_header& header, reader results, visitor& found) const override {
    if (hooks_.walk_reply == nullptr)
      return;
    const rpcrdma_call_header call = to_c(header);
    rpcrdma_walk walk{results, &found};
    hooks_.walk_reply(hooks_.user, &call, &walk);
  }

private:
  rpcrdma_binding_options hooks_;
};

template <class F> int walk_step(rpcrdma_walk* walk, const F& step) noexcept {
  return guarded([&] {
    step(required(walk, "the rpcrdma_walk handle"));
    if (!walk->stream.ok())
      throw exception(errc::bad_message, "the walk has passed the end of the message");
  });
}

void skip_with_round_up(reader& stream, std::size_t length) noexcept {
  stream.skip(length);
  stream.skip(wire::padded(length) - length);
}

} // namespace

extern "C" {

RPCRDMA_API int rpcrdma_binding_create_nfs(size_t unbounded_reply, rpcrdma_binding** binding) {
  return create(binding, [&] {
    nfs_options options;
    set_unless_zero(options.unbounded_reply, unbounded_reply);
    return nfs_binding(options);
  });
}

RPCRDMA_API int rpcrdma_binding_create(const rpcrdma_binding_options* options,
                                       rpcrdma_binding** binding) {
  return create(binding, [&] {
    const auto hooks = read_options(options, "rpcrdma_binding_options");
    required(hooks.walk_call, "rpcrdma_binding_options.walk_call");
    return std::make_shared<foreign_binding>(hooks);
  });
}

RPCRDMA_API void rpcrdma_binding_destroy(rpcrdma_binding* binding) { destroy(binding); }

RPCRDMA_API int rpcrdma_walk_u32(rpcrdma_walk* walk, uint32_t* value) {
  return walk_step(walk, [&](rpcrdma_walk& at) {
    required(value, "the pointer for the result") = at.stream.u32();
  });
}

RPCRDMA_API int rpcrdma_walk_skip(rpcrdma_walk* walk, size_t length) {
  return walk_step(walk, [&](rpcrdma_walk& at) { skip_with_round_up(at.stream, length); });
}

RPCRDMA_API int rpcrdma_walk_item(rpcrdma_walk* walk, uint32_t length) {
  return walk_step(walk, [&](rpcrdma_walk& at) {
    if (at.stream.ok() && at.found->item(at.stream.offset(), length))
      skip_with_round_up(at.stream, length);
  });
}

RPCRDMA_API int rpcrdma_walk_expect_result(rpcrdma_walk* walk, uint32_t max_length) {
  return walk_step(walk, [&](rpcrdma_walk& at) { at.found->expect_result(max_length); });
}

RPCRDMA_API int rpcrdma_walk_unknown(rpcrdma_walk* walk) {
  return walk_step(walk, [](rpcrdma_walk& at) { at.summary.known_until = at.stream.offset(); });
}

RPCRDMA_API int rpcrdma_walk_avoid_write_chunks(rpcrdma_walk* walk) {
  return walk_step(walk, [](rpcrdma_walk& at) { at.summary.avoid_write_chunks = true; });
}

RPCRDMA_API int rpcrdma_walk_absent_result(rpcrdma_walk* walk) {
  return walk_step(walk, [](rpcrdma_walk& at) { at.found->absent_result(); });
}

} // extern "C"
} // namespace rpcrdma::c
