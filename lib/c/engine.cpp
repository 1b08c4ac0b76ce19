// SPDX-License-Identifier: BSD-3-Clause
// Contexts, engines and buffers.
#include "c/handles.hpp"

// A function with C linkage is the same function in any namespace, but GCC does not carry its
// visibility there. So each definition repeats RPCRDMA_API.
namespace rpcrdma::c {
extern "C" {

RPCRDMA_API int rpcrdma_context_create(const rpcrdma_context_options* options,
                                       rpcrdma_context** context) {
  return create(context, [&] {
    const auto given = read_options(options, "rpcrdma_context_options");
    context_options wanted{.memory = given.memory};
    if (given.log != nullptr)
      wanted.log = [given](log_level level, std::string_view line) {
        given.log(given.user, static_cast<int>(level), std::string(line).c_str());
      };
    return std::make_shared<logging_context>(wanted);
  });
}

RPCRDMA_API void rpcrdma_context_destroy(rpcrdma_context* context) { destroy(context); }

RPCRDMA_API int rpcrdma_context_counters(const rpcrdma_context* context, rpcrdma_counter_fn* visit,
                                         void* user) {
  return guarded([&] {
    required(visit, "visit");
    for (const counter& each : unwrap(context)->core.counters()) {
      const rpcrdma_counter shown{each.name, each.help, each.value, each.is_gauge};
      visit(user, &shown);
    }
  });
}

RPCRDMA_API int rpcrdma_context_count(const rpcrdma_context* context, const char* name,
                                      uint64_t* value) {
  return fetch(value, [&] { return unwrap(context)->core.count(required_text(name, "the name")); });
}

RPCRDMA_API int rpcrdma_engine_create(rpcrdma_context* context,
                                      const rpcrdma_engine_options* options,
                                      rpcrdma_engine** engine) {
  return create(engine, [&] {
    const std::int64_t spin = read_options(options, "rpcrdma_engine_options").spin_us;
    return rpcrdma::engine(unwrap(context)->core,
                           {spin < 0 ? engine_options::always : std::chrono::microseconds(spin)});
  });
}

RPCRDMA_API void rpcrdma_engine_destroy(rpcrdma_engine* engine) { destroy(engine); }

RPCRDMA_API int rpcrdma_engine_run(rpcrdma_engine* engine) {
  return guarded([&] { unwrap(engine).run(); });
}

RPCRDMA_API int rpcrdma_engine_poll(rpcrdma_engine* engine, int timeout_ms, size_t* events) {
  return guarded([&] {
    rpcrdma::engine& loop = unwrap(engine);
    if (timeout_ms == 0)
      store_if_wanted(events, loop.poll());
    else if (timeout_ms < 0)
      store_if_wanted(events, loop.run_once());
    else
      store_if_wanted(events, loop.run_once(std::chrono::milliseconds(timeout_ms)));
  });
}

RPCRDMA_API int rpcrdma_engine_descriptor(rpcrdma_engine* engine, int* descriptor) {
  return fetch(descriptor, [&] { return unwrap(engine).descriptor(); });
}

RPCRDMA_API int rpcrdma_engine_stop(rpcrdma_engine* engine) {
  return guarded([&] { unwrap(engine).stop(); });
}

RPCRDMA_API int rpcrdma_engine_post(rpcrdma_engine* engine, rpcrdma_task_fn* task, void* user) {
  return guarded([&] {
    required(task, "the task");
    unwrap(engine).post([task, user] { task(user); });
  });
}

RPCRDMA_API int rpcrdma_buffer_create(rpcrdma_context* context, size_t size,
                                      rpcrdma_buffer** buffer) {
  return create(buffer, [&] { return unwrap(context)->core.allocate(size); });
}

RPCRDMA_API int rpcrdma_buffer_register(rpcrdma_context* context, void* memory, size_t size,
                                        rpcrdma_task_fn* on_release, void* user,
                                        rpcrdma_buffer** buffer) {
  return create(buffer, [&] {
    callback<> released;
    if (on_release != nullptr)
      released = [on_release, user] { run_release_hook(on_release, user); };
    return unwrap(context)->core.register_region(writable_bytes_at(memory, size),
                                                 std::move(released));
  });
}

RPCRDMA_API int rpcrdma_buffer_lend(void* memory, size_t size, rpcrdma_buffer** buffer) {
  return create(buffer, [&] { return rpcrdma::buffer::lend(writable_bytes_at(memory, size)); });
}

RPCRDMA_API void rpcrdma_buffer_destroy(rpcrdma_buffer* buffer) { destroy(buffer); }

RPCRDMA_API int rpcrdma_buffer_data(const rpcrdma_buffer* buffer, void** data, size_t* size) {
  return fetch(data, [&] {
    store_if_wanted(size, unwrap(buffer).size());
    return unwrap(buffer).data();
  });
}

} // extern "C"
} // namespace rpcrdma::c
