// SPDX-License-Identifier: BSD-3-Clause

// A whole client on the simulator, fed by a faulty server. Each call completes once. The server
// reaches no byte beside a call's memory, and none of it after the call. Nothing leaks.

#include "fuzz/script.hpp"

namespace rpcrdma::fuzz {
namespace {

class faulty_server {
public:
  explicit faulty_server(input& in)
      : in_(&in), hosts_{in.number(1), scripted_device(in), in.one_in(3) ? small_budget : 0, 0} {}

  void run() {
    const url address("rdma://127.0.0.1:1");
    listener_ = hosts_.server.fabric().listen(
        address.resolve().front(), {},
        [this](std::unique_ptr<fabric::connect_request> peer) { arrival_ = std::move(peer); });
    client_options options{.transport = scripted_options(*in_),
                           .reconnect_attempts = 3,
                           .any_layout = in_->one_in(2),
                           .reserve_credit = in_->one_in(4)};
    if (in_->one_in(2))
      options.on_callback = test::serve_echo;
    client_.emplace(*hosts_.client.engine, address, std::move(options));
    hosts_.network.run();
    for (int turn = 0; turn < most_turns && !in_->empty(); ++turn) {
      act();
      hosts_.step(in_->one_in(2) ? 400 : in_->below(16));
    }
    finish();
  }

private:
  /// Lies around each call's memory, and fills it once the call is over.
  static constexpr std::byte secret{0xee};
  static constexpr std::size_t guard_size = 16;

  struct made_call {
    byte_string arguments;
    std::vector<std::size_t> items;
    byte_string memory; ///< A guard, the arguments, a guard, room for one result, and a guard.
    call_id id{};
    int completions = 0;
  };

  void act() {
    const std::uint32_t what = in_->below(16);
    if (arrival_)
      accept();
    else if (what < 4 || calls_.empty())
      start_call();
    else if (what == 4)
      client_->cancel(in_->pick(calls_).id);
    else if (what == 5)
      pass_time(*in_, hosts_.network);
    else if (what == 15 && in_->one_in(4))
      take_or_return_pool();
    else if (peer_)
      misbehave(what);
  }

  void misbehave(std::uint32_t what) {
    const std::uint32_t xid = in_->below(calls_.size() + 1);
    if (what == 6)
      peer_->send(in_->take(in_->below(256)), any_key());
    else if (what == 7)
      peer_->send(scripted_inline(*in_, xid, test::call_words(xid)), any_key());
    else if (what == 8 && in_->one_in(4))
      peer_.reset();
    else if (what == 8)
      peer_->send(scripted_error(*in_, xid), any_key());
    else if (what == 9 && !segments_.empty())
      reach_into(in_->pick(segments_));
    else if (!received_.empty())
      answer();
  }

  // The client's application.

  void start_call() {
    const auto xid = std::uint32_t(calls_.size());
    made_call& added = calls_.emplace_back();
    added.items = scripted_items(*in_);
    added.arguments = test::echo_arguments(added.items, in_->size(2500));
    const std::size_t result_size = added.items.empty() ? 0 : added.items.front();
    const byte_string guard(guard_size, secret);
    added.memory = join(guard, added.arguments, guard, byte_string(result_size), guard);

    const std::span memory(added.memory);
    message call = test::message_of(from_words(test::call_words(xid)));
    call.lend(memory.subspan(guard_size, added.arguments.size()));
    const buffer result = buffer::lend(memory.last(result_size + guard_size).first(result_size));
    added.id = client_->call(
        std::move(call),
        {.max_reply = in_->one_in(2) ? 24 + added.arguments.size() : 0,
         .results = {&result, in_->below(2)},
         .timeout = std::chrono::milliseconds(in_->one_in(4) ? in_->below(256) : 20'000),
         .repeatable = in_->one_in(2),
         .urgent = in_->one_in(8)},
        [this, xid](const error& failure, reply got) { on_outcome(xid, failure, std::move(got)); });
  }

  void take_or_return_pool() {
    if (!std::exchange(hoard_, {}).empty())
      return;
    while (hoard_.size() < small_budget / 4096)
      hoard_.push_back(hosts_.client.context.try_allocate(4096));
  }

  void on_outcome(std::uint32_t xid, const error& failure, reply got) {
    made_call& call = calls_[xid];
    ++call.completions;
    if (!failure) {
      require(got.header().xid == xid, "a call got another's reply");
      require(got.body().size() % 4 == 0, "a reply is not whole words");
      if (!call.items.empty())
        std::ignore = got.splice(32, call.items.front());
      require(test::flat(got.body()).size() >= 20, "a reply is shorter than an RPC header");
    }
    const byte_string guard(guard_size, secret);
    const byte_string before = join(guard, call.arguments, guard);
    require(std::memcmp(before.data(), call.memory.data(), before.size()) == 0 &&
                std::ranges::equal(std::span(call.memory).last(guard_size), guard),
            "the server wrote outside a result's memory");
    std::ranges::fill(call.memory, secret);
  }

  // The server's messages.

  void accept() {
    peer_.emplace(scripted_private_data(*in_), [this](byte_view bytes) { on_send(bytes); });
    peer_->accept(hosts_.server, *std::exchange(arrival_, nullptr));
    received_.clear();
    hosts_.network.run();
  }

  void on_send(byte_view bytes) {
    const wire::header header = decode_ours(bytes);
    for (const wire::read_segment each : header.reads)
      segments_.push_back(each.target);
    for (const wire::chunk_view each : header.writes)
      segments_.insert(segments_.end(), each.begin(), each.end());
    if (header.reply)
      segments_.insert(segments_.end(), header.reply->begin(), header.reply->end());
    if (header.xid < calls_.size())
      received_.emplace_back(bytes.begin(), bytes.end());
  }

  /// A key of any call, running or over.
  std::optional<wire::remote_key> any_key() {
    if (segments_.empty() || !in_->one_in(6))
      return std::nullopt;
    return wire::remote_key{in_->twist(std::uint32_t(in_->pick(segments_).handle))};
  }

  void write(wire::segment to, byte_view content) {
    const buffer source = hosts_.server.context.allocate(content.size());
    std::ranges::copy(content, source.data());
    to.offset = to.offset + in_->twist(8) - 8;
    peer_->write(source, to);
  }

  void reach_into(wire::segment target) {
    const std::size_t length = std::min(in_->twist(target.length), 16384U);
    if (in_->one_in(2)) {
      write(target, byte_string(length, std::byte{1}));
      return;
    }
    const buffer& sink = fetched_.emplace_back(hosts_.server.context.allocate(length));
    std::ranges::fill(sink.bytes(), std::byte{0});
    target.offset = target.offset + in_->twist(8) - 8;
    peer_->read(sink, target);
  }

  /// Writes what fits into a chunk, and returns the chunk in `list`.
  void fill(word_string& list, const wire::chunk_view& chunk, byte_view content) {
    list.insert(list.end(), {1, in_->twist(std::uint32_t(chunk.size()))});
    input rest(content);
    for (wire::segment each : chunk) {
      const byte_view part = rest.take(each.length);
      write(each, part);
      each.length = std::uint32_t(part.size());
      add_segment(*in_, list, each);
    }
  }

  void answer() {
    std::swap(in_->pick(received_), received_.back());
    const byte_string sent = received_.back();
    if (!in_->one_in(8))
      received_.pop_back();
    const wire::header call = decode_ours(sent);

    input results(calls_[call.xid].arguments);
    byte_string stream = join(from_words(test::reply_words(call.xid)), results.take(4));
    word_string writes;
    auto chunk = call.writes.begin();
    for (const std::size_t size : calls_[call.xid].items) {
      stream = join(std::move(stream), from_words({in_->twist(results.number(4))}));
      const byte_view item = results.take(wire::padded(size));
      if (chunk == call.writes.end() || in_->one_in(16))
        stream = join(std::move(stream), item);
      else
        fill(writes, *chunk++, item.first(size));
    }
    stream = in_->damage(join(std::move(stream), results.rest()));

    word_string reply_chunk;
    const bool is_long = call.reply && (stream.size() > 900 || in_->one_in(2));
    if (call.reply)
      fill(reply_chunk, *call.reply, is_long ? std::exchange(stream, {}) : byte_string());
    else
      reply_chunk.push_back(0);
    const auto proc = is_long ? wire::procedure::nomsg : wire::procedure::msg;
    const word_string header = join(scripted_start(*in_, call.xid, proc), word_string{0}, writes,
                                    word_string{0}, reply_chunk);
    const bool invalidates = !call.reads.empty() && in_->one_in(2);
    peer_->send(in_->damage(join(from_words(header), stream)),
                invalidates ? (*call.reads.begin()).target.handle : any_key());
  }

  // Afterwards.

  void finish() {
    if (in_->number(1) == 0)
      hosts_.network.run_for(std::chrono::seconds(21));
    else
      client_.reset();
    hosts_.network.run();
    for (const made_call& each : calls_) {
      require(each.completions == 1, "a call did not complete exactly once");
      require(each.memory == byte_string(each.memory.size(), secret),
              "memory was written after its call had completed");
    }
    for (const buffer& each : fetched_)
      require(std::ranges::search_n(each.bytes(), 4, secret).empty(),
              "the server read outside a call, or after it");
    client_.reset();
    peer_.reset();
    arrival_.reset();
    listener_.reset();
    fetched_.clear();
    hoard_.clear();
    const std::string fault = hosts_.close();
    require(fault.empty(), fault);
  }

  input* in_;
  test::simulation hosts_;
  std::unique_ptr<fabric::listener> listener_;
  std::unique_ptr<fabric::connect_request> arrival_;
  std::optional<test::unruly_peer> peer_;
  std::vector<byte_string> received_;
  std::vector<wire::segment> segments_; ///< All that have ever been offered.
  std::vector<buffer> fetched_;

  std::deque<made_call> calls_; ///< By XID.
  std::vector<buffer> hoard_;
  std::optional<client> client_;
};

} // namespace

void fuzz_requester(input in) { faulty_server(in).run(); }

} // namespace rpcrdma::fuzz
