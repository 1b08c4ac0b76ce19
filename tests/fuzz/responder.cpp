// SPDX-License-Identifier: BSD-3-Clause

// A whole server on the simulator, fed by a faulty client. It writes only where it was asked to,
// answers no call twice, leaks nothing, and serves a good client afterwards.

#include "fuzz/script.hpp"

#include <map>

namespace rpcrdma::fuzz {
namespace {

class faulty_client {
public:
  explicit faulty_client(input& in)
      : in_(&in), hosts_{in.number(1), scripted_device(in), 0, in.one_in(3) ? small_budget : 0} {}

  void run() {
    readable_ = hosts_.client.context.allocate(arena_size);
    writable_ = hosts_.client.context.allocate(arena_size);
    std::ranges::fill(writable_.bytes(), untouched);
    server_.emplace(
        *hosts_.server.engine, "rdma://127.0.0.1:1",
        [this](request call) { on_request(std::move(call)); },
        server_options{.transport = scripted_options(*in_)});
    reconnect();
    for (int turn = 0; turn < most_turns && !in_->empty(); ++turn) {
      act();
      hosts_.step(in_->one_in(2) ? 400 : in_->below(16));
    }
    finish();
  }

private:
  static constexpr std::size_t arena_size = 16384;
  static constexpr std::byte untouched{0xee};

  void act() {
    const std::uint32_t what = in_->below(16);
    if (peer_->has_failed() || what == 15)
      reconnect();
    else if (what < 7)
      send(scripted_call());
    else if (what == 7)
      send(in_->take(in_->below(256)));
    else if (what == 8)
      call_back();
    else if (what == 9)
      answer_callback();
    else if (what == 10)
      pass_time(*in_, hosts_.network);
    else if (what == 11)
      stall();
    else if (what == 12)
      holding_ = !holding_;
    else if (!held_.empty())
      answer_held();
  }

  void reconnect() {
    peer_.emplace(scripted_private_data(*in_), [this](byte_view bytes) { on_send(bytes); });
    peer_->connect(hosts_.client, server_->address());
    hosts_.network.run();
  }

  void stall() {
    hosts_.network.freeze(*hosts_.client.engine);
    pass_time(*in_, hosts_.network);
    hosts_.network.freeze(*hosts_.client.engine, false);
  }

  // The client's messages.

  /// Cuts a range of an arena into segments. Many of them pass the limits.
  std::vector<wire::segment> cut(const wire::segment& arena, std::size_t at, std::size_t length) {
    std::vector<wire::segment> segments(in_->one_in(16) ? in_->below(80) : 1 + in_->below(3));
    for (wire::segment& each : segments) {
      const std::size_t part = &each == &segments.back() ? length : length / 2;
      each = {arena.handle, std::uint32_t(part), arena.offset + at};
      at += part;
      length -= part;
    }
    return segments;
  }

  void add_read_chunk(word_string& list, std::size_t position, byte_view content) {
    if (read_end_ + content.size() > arena_size)
      read_end_ = 0;
    std::ranges::copy(content, readable_.data() + read_end_);
    const wire::segment arena = peer_->expose(readable_, fabric::use::remote_read);
    for (const wire::segment& each : cut(arena, read_end_, content.size())) {
      list.insert(list.end(), {1, in_->twist(std::uint32_t(position))});
      add_segment(*in_, list, each);
    }
    read_end_ += content.size();
  }

  void add_write_chunk(word_string& list, std::size_t length) {
    const wire::segment arena = peer_->expose(writable_, fabric::use::remote_write);
    const auto segments = cut(arena, in_->below(arena_size - length), length);
    list.insert(list.end(), {1, std::uint32_t(segments.size())});
    for (const wire::segment& each : segments)
      add_segment(*in_, list, each);
  }

  word_string scripted_rpc_header(std::uint32_t xid) {
    if (!in_->one_in(16))
      return test::call_words(xid);
    const std::uint32_t service = in_->below(4); // Of RPCSEC_GSS.
    return {xid, 0, 2, test::echo_program, 1, 1, 6, in_->twist(20), 1, 0, 1, service, 0, 0, 0};
  }

  byte_string scripted_call() {
    const std::uint32_t xid = in_->below(16);
    const std::vector<std::size_t> items = scripted_items(*in_);
    byte_string stream =
        from_words(join(scripted_rpc_header(xid), word_string{std::uint32_t(items.size())}));
    word_string reads;
    word_string writes;
    std::size_t reduced = 0;
    for (const std::size_t size : items) {
      stream = join(std::move(stream), from_words({in_->twist(std::uint32_t(size))}));
      const byte_string content(in_->one_in(4) ? wire::padded(size) : size, std::byte{7});
      if (size > 200 || in_->one_in(2)) {
        add_read_chunk(reads, stream.size() + reduced, content);
        reduced += wire::padded(size);
      } else {
        stream.resize(stream.size() + wire::padded(size));
      }
      if (!in_->one_in(3))
        add_write_chunk(writes, size + in_->below(8));
    }
    const std::uint32_t plain = in_->size(1500);
    stream = join(std::move(stream), from_words({plain}), byte_string(wire::padded(plain)));

    word_string reply;
    if (in_->one_in(2))
      add_write_chunk(reply, stream.size() + reduced);
    else
      reply.push_back(0);
    const bool is_long = in_->one_in(4);
    if (is_long)
      add_read_chunk(reads, 0, in_->damage(std::exchange(stream, {})));
    const auto proc = is_long ? wire::procedure::nomsg : wire::procedure::msg;
    return in_->damage(join(from_words(join(scripted_start(*in_, xid, proc), reads, word_string{0},
                                            writes, word_string{0}, reply)),
                            stream));
  }

  void answer_callback() {
    const auto xid = std::uint32_t(first_callback + in_->below(callbacks_.size() + 1));
    send(in_->one_in(4) ? scripted_error(*in_, xid)
                        : scripted_inline(*in_, xid, test::reply_words(xid)));
  }

  void send(byte_view bytes) {
    wire::header header;
    if (wire::decode(bytes, header) == wire::status::ok) {
      for (const wire::chunk_view each : header.writes)
        offered_.insert(offered_.end(), each.begin(), each.end());
      if (header.reply)
        offered_.insert(offered_.end(), header.reply->begin(), header.reply->end());
    }
    ++unanswered_[header.xid];
    peer_->send(bytes);
  }

  void on_send(byte_view bytes) {
    const wire::header header = decode_ours(bytes);
    require(header.reads.empty(), "a server sent a Read list");
    const bool has_stream = header.proc == wire::procedure::msg;
    require(!has_stream || (bytes.size() >= header.size + 8 &&
                            wire::load32(&bytes[header.size]) == header.xid),
            "a reply's two XIDs differ");
    if (!has_stream || wire::load32(&bytes[header.size + 4]) != 0)
      require(unanswered_[header.xid]-- > 0, "a call was answered twice, or was never made");
  }

  // The server's application.

  void on_request(request call) {
    const byte_string body = test::flat(call.body());
    require(wire::load32(body.data()) == call.header().xid, "a request's XID is not its body's");
    accepted_ = call.connection();
    if (holding_)
      held_.push_back(std::move(call));
    else
      reply(std::move(call));
  }

  void reply(request call) {
    ++replies_under_way_;
    call.reply(test::echo_of(call), [this](const error&) { --replies_under_way_; });
  }

  void answer_held() {
    std::swap(in_->pick(held_), held_.back());
    request call = std::move(held_.back());
    held_.pop_back();
    const std::uint32_t how = in_->below(8);
    if (how < 5) {
      reply(std::move(call));
    } else if (how == 5) {
      message answer = call.start_reply();
      answer.mark_absent();
      answer.append(byte_string(std::size_t{4} * in_->size(2000)));
      call.reply(std::move(answer));
    } else if (how == 6) {
      call.discard();
    }
  }

  void call_back() {
    if (!accepted_.is_open())
      return;
    const auto xid = std::uint32_t(first_callback + callbacks_.size());
    accepted_.call(test::message_of(from_words(test::call_words(xid))),
                   {.timeout = std::chrono::milliseconds(200)},
                   callbacks_.emplace_back().handler());
  }

  // Afterwards.

  void require_service() {
    test::call_record record;
    const byte_string arguments = test::echo_arguments({1000}, 1000);
    client good(*hosts_.client.engine, server_->address(),
                {.transport = {.inline_size = 1024, .credits = 2}});
    message call = good.start_call(test::echo_program, 1, 1);
    call.append(arguments);
    good.call(std::move(call), {.max_reply = 3000}, record.handler());
    hosts_.network.run_until([&] { return record.done(); });
    require(record.echoed(arguments), "a good client was not served: " + record.failure.detail());
  }

  void require_no_stray_write() {
    const auto base = reinterpret_cast<std::uintptr_t>(writable_.data());
    for (const wire::segment& each : offered_)
      if (const std::uint64_t at = each.offset - base; at < arena_size)
        std::fill_n(writable_.data() + at, std::min<std::size_t>(each.length, arena_size - at),
                    untouched);
    static const byte_string clean(arena_size, untouched);
    require(std::memcmp(writable_.data(), clean.data(), arena_size) == 0,
            "the server wrote outside the chunks that it was offered");
  }

  void finish() {
    hosts_.network.run();
    holding_ = false;
    held_.clear();
    peer_.reset();
    hosts_.network.run();
    require_service();
    hosts_.network.run();
    require_no_stray_write();
    require(replies_under_way_ == 0, "a reply did not end exactly once");
    for (const test::call_record& each : callbacks_)
      require(each.completions == 1, "a callback did not complete exactly once");
    server_.reset();
    accepted_ = {};
    readable_ = writable_ = {};
    const std::string fault = hosts_.close();
    require(fault.empty(), fault);
  }

  static constexpr std::size_t first_callback = 12; ///< Some share their XIDs with calls.

  input* in_;
  test::simulation hosts_;
  buffer readable_;
  buffer writable_;
  std::size_t read_end_ = 0;
  std::vector<wire::segment> offered_;
  std::map<std::uint32_t, int> unanswered_;
  std::optional<test::unruly_peer> peer_;

  std::optional<server> server_;
  connection accepted_;
  bool holding_ = false;
  std::vector<request> held_;
  int replies_under_way_ = 0;
  std::deque<test::call_record> callbacks_;
};

} // namespace

void fuzz_responder(input in) { faulty_client(in).run(); }

} // namespace rpcrdma::fuzz
