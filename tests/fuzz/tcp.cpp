// SPDX-License-Identifier: BSD-3-Clause

// A whole server or client on `tcp://`, against a faulty peer on a loopback socket. All that it
// sends is whole records. It answers no call twice, completes each of its own once, leaves the
// caller's memory alone afterwards, leaks nothing, and in the end works with a good peer.

#include "fuzz/script.hpp"
#include "support/raw_socket.hpp"
#include "support/tcp_hosts.hpp"

#include <map>

namespace rpcrdma::fuzz {
namespace {

class faulty_tcp_peer {
public:
  explicit faulty_tcp_peer(input& in)
      : in_(&in), plays_client_(in.one_in(2)), hosts_{any_budget(), any_budget()} {}

  void run() {
    const auto serve = [this](request call) { on_request(std::move(call)); };
    server_.emplace(*hosts_.server.engine, "tcp://127.0.0.1:0", serve,
                    server_options{.transport = scripted_options(*in_)});
    if (!plays_client_)
      client_.emplace(*hosts_.client.engine, door_.address(),
                      client_options{.transport = scripted_options(*in_), .on_callback = serve});
    for (int turn = 0; turn < most_turns && !in_->empty(); ++turn) {
      act();
      for (std::uint32_t steps = in_->below(4); steps != 0; --steps)
        step();
    }
    finish();
  }

private:
  struct own_call {
    byte_string memory; ///< Its arguments, and then room for its first result.
    std::size_t arguments_size = 0;
    test::call_record record;
  };

  std::size_t any_budget() { return in_->one_in(3) ? small_budget : 0; }

  void act() {
    const std::uint32_t what = in_->below(16);
    if (what < 3)
      say(test::call_words(in_->below(16)),
          test::echo_arguments(scripted_items(*in_), in_->size(3000)));
    else if (what < 6)
      answer_call();
    else if (what < 9)
      make_call();
    else if (what == 9 && peer_)
      peer_->queue(in_->take(in_->below(16)));
    else if (what == 10)
      hosts_.pass_time(std::chrono::milliseconds(in_->one_in(8) ? 31'000 : in_->below(256)));
    else if (what == 11)
      holding_ = !holding_;
    else if (what == 12 && client_ && !ids_.empty())
      client_->cancel(in_->pick(ids_));
    else if (what == 13 && in_->one_in(4))
      peer_.reset();
    else if (!held_.empty())
      answer_held();
  }

  void step() {
    if (peer_ && peer_->has_ended)
      peer_.reset();
    if (!peer_)
      peer_ = plays_client_ ? test::raw_socket(server_->address()) : door_.accept();
    if (peer_) {
      const std::size_t most = in_->one_in(2) ? 1 + in_->below(4096) : SIZE_MAX;
      peer_->send(most);
      peer_->receive();
      while (const std::optional<byte_string> record = test::take_record(peer_->received))
        on_record(*record);
    }
    hosts_.client.poll();
    hosts_.server.poll();
  }

  // The peer.

  void say(const word_string& header, const byte_string& rest) {
    if (!peer_)
      return;
    const auto fragment = [this] { return in_->one_in(4) ? in_->size(3000) : SIZE_MAX; };
    peer_->queue(
        in_->damage(test::as_record(in_->damage(join(from_words(header), rest)), fragment)));
  }

  void answer_call() {
    const std::uint32_t xid = in_->below(calls_.size() + 1);
    const bool echoes = xid < calls_.size() && !in_->one_in(4);
    say(test::reply_words(xid), echoes ? sent_[xid] : test::echo_arguments(scripted_items(*in_)));
  }

  void on_record(const byte_string& record) {
    require(record.size() >= 20 && record.size() % 4 == 0, "we sent a record that is no message");
    const word_string words = test::to_words(std::span(record).first(8));
    if (words[1] == 0) {
      require(words[0] < sent_.size() &&
                  record == join(from_words(test::call_words(words[0])), sent_[words[0]]),
              "a call's bytes were wrong");
    } else if (const word_string status = test::to_words(std::span(record).subspan(8));
               status.size() >= 4 && status[0] == 0 && status[3] == 0) {
      require(unanswered_[words[0]]-- > 0, "a call was answered twice, or never ran");
    }
  }

  // Our application.

  void on_request(request call) {
    const byte_string body = test::flat(call.body());
    require(wire::load32(body.data()) == call.header().xid, "a request's XID is not its body's");
    ++unanswered_[call.header().xid];
    accepted_ = call.connection();
    held_.push_back(std::move(call));
    if (!holding_)
      reply_to_last();
  }

  void reply_to_last() {
    request call = std::move(held_.back());
    held_.pop_back();
    if (in_->one_in(2)) {
      test::serve_echo(std::move(call));
      return;
    }
    ++replies_under_way_;
    call.reply(test::echo_of(call), [this](const error&) { --replies_under_way_; });
  }

  void answer_held() {
    std::swap(in_->pick(held_), held_.back());
    if (!in_->one_in(4)) {
      reply_to_last();
      return;
    }
    if (in_->one_in(2))
      held_.back().discard();
    held_.pop_back();
  }

  /// A client's call, or a server's callback.
  void make_call() {
    if (plays_client_ && !accepted_.is_open())
      return;
    const std::vector<std::size_t> items = scripted_items(*in_);
    message rpc = test::message_of(from_words(test::call_words(std::uint32_t(calls_.size()))));
    own_call& added = calls_.emplace_back();
    added.memory = sent_.emplace_back(test::echo_arguments(items, in_->size(3000)));
    added.arguments_size = added.memory.size();
    added.memory.resize(added.arguments_size + (items.empty() ? 0 : items.front()));
    added.record.then = [&added] { std::ranges::fill(added.memory, std::byte{0}); };
    rpc.lend(std::span(added.memory).first(added.arguments_size));
    const buffer result = buffer::lend(std::span(added.memory).subspan(added.arguments_size));
    const call_options options{.results = {&result, in_->below(2)},
                               .timeout = std::chrono::milliseconds(200),
                               .repeatable = in_->one_in(2)};
    if (plays_client_)
      accepted_.call(std::move(rpc), options, added.record.handler());
    else
      ids_.push_back(client_->call(std::move(rpc), options, added.record.handler()));
  }

  // Afterwards.

  void require_service() {
    test::call_record record;
    const byte_string arguments = test::echo_arguments({1000}, 1000);
    client good(*hosts_.client.engine, server_->address());
    message call = good.start_call(test::echo_program, 1, 1);
    call.append(arguments);
    good.call(std::move(call), record.handler());
    hosts_.run_until([&] { return record.done(); }, [] { return false; }, std::chrono::minutes(2));
    require(record.echoed(arguments), "a good client was not served: " + record.failure.detail());
  }

  void finish() {
    for (int count = 0; count < 4; ++count)
      step();
    holding_ = false;
    held_.clear();
    peer_.reset();
    client_.reset();
    require_service();
    server_.reset();
    accepted_ = {};
    require(replies_under_way_ == 0, "a reply did not end exactly once");
    for (const own_call& each : calls_) {
      require(each.record.completions == 1, "a call did not complete exactly once");
      require(each.memory == byte_string(each.memory.size()),
              "memory was written after its call had completed");
    }
    calls_.clear();
    const std::string fault = hosts_.close();
    require(fault.empty(), fault);
  }

  input* in_;
  bool plays_client_;
  test::tcp_hosts hosts_;
  test::raw_acceptor door_;
  std::optional<test::raw_socket> peer_;
  std::map<std::uint32_t, int> unanswered_;

  std::deque<own_call> calls_;    ///< By XID.
  std::vector<byte_string> sent_; ///< The arguments of each.
  std::vector<call_id> ids_;
  std::vector<request> held_;
  bool holding_ = false;
  int replies_under_way_ = 0;
  connection accepted_;
  std::optional<server> server_;
  std::optional<client> client_;
};

} // namespace

void fuzz_tcp(input in) { faulty_tcp_peer(in).run(); }

} // namespace rpcrdma::fuzz
