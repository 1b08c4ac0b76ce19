// SPDX-License-Identifier: BSD-3-Clause

// Seeded runs on the simulator that mix every message form, callbacks, deadlines and cancellation
// with faults. RPCRDMA_SEEDS="FIRST COUNT" picks the seeds; a failure prints its own.

#include "transport/rig.hpp"

#include <cstdlib>
#include <random>
#include <sstream>

namespace rpcrdma::test {
namespace {

class campaign_run {
public:
  explicit campaign_run(std::uint64_t seed)
      : random_(seed), network_(seed, {.windows = !one_in(5),
                                       .send_with_invalidate = !one_in(5),
                                       .sink_needs_remote_rights = one_in(5),
                                       .queue_depth = one_in(3) ? 8U : 1024U}) {}

  /// Returns what went wrong, or nothing.
  std::string run() {
    {
      const context_options budget{.memory = one_in(3) ? std::size_t{256} * 1024 : 0};
      context client_context(budget);
      context server_context(budget);
      {
        engine client_engine(client_context);
        engine server_engine(server_context);
        network_.attach(client_engine);
        network_.attach(server_engine);
        play(client_engine, server_engine);
      }
      expect(client_context.count("memory_in_use_bytes") +
                     server_context.count("memory_in_use_bytes") ==
                 0,
             "pool memory leaked");
    }
    expect(network_.live().total() == 0, "device objects leaked");
    for (const std::string& each : network_.violations())
      expect(false, each);
    return fault_;
  }

private:
  struct tracked {
    byte_string memory; ///< Lent: the arguments, and then room for one result.
    std::size_t argument_size = 0;
    bool repeatable = false;
    bool may_have_run = true;
    int completions = 0;
    int runs = 0;
  };
  static constexpr std::byte after_completion{0};

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  std::size_t any_size() { return below(one_in(2) ? 64 : 2600); }
  void expect(bool holds, const std::string& what) {
    if (!holds && fault_.empty())
      fault_ = what;
  }

  connection_options any_options() {
    return with_echo_binding(
        {.inline_size = 1024 * (1 + below(2)),
         .credits = std::uint32_t(2 + below(6)),
         .registration = one_in(4) ? registration::region : registration::automatic,
         .remote_invalidation = !one_in(3)});
  }

  void on_request(request call) {
    tracked& sent = calls_.at(call.header().xid);
    expect(++sent.runs == 1 || sent.repeatable, "a call was repeated without leave");
    expect(same_bytes(flat(call.body(), 40), originals_.at(call.header().xid)),
           "a call's bytes were wrong");
    if (one_in(3))
      held_.push_back(std::move(call));
    else
      serve_echo(std::move(call));
  }

  reply_handler handler_for(std::uint32_t xid) {
    return [this, xid](const error& failure, const reply& answer) {
      tracked& sent = calls_.at(xid);
      ++sent.completions;
      sent.may_have_run = !failure || failure.may_have_run();
      expect(!failure || troubled_, "a call failed with no fault: " + failure.detail());
      expect(failure || same_bytes(flat(answer.body(), 24), originals_.at(xid)),
             "a reply's bytes were wrong");
      // A late Read would now fetch wrong bytes, and a late Write would show.
      std::ranges::fill(sent.memory, after_completion);
    };
  }

  std::pair<std::uint32_t, message> new_call(const byte_string& arguments, std::size_t result) {
    const auto xid = std::uint32_t(calls_.size());
    originals_.push_back(arguments);
    tracked& added = calls_.emplace_back();
    added.memory = join(arguments, byte_string(result));
    added.argument_size = arguments.size();
    message call = message_of(from_words(call_words(xid)));
    call.lend(std::span(added.memory).first(arguments.size()));
    return {xid, std::move(call)};
  }

  void start_call(client& calling) {
    std::vector<std::size_t> items(below(3));
    std::ranges::generate(items, [this] { return any_size(); });
    auto [xid, call] = new_call(echo_arguments(items, any_size()), items.empty() ? 0 : items[0]);
    tracked& added = calls_.back();
    added.repeatable = one_in(2);
    const buffer result = buffer::lend(std::span(added.memory).subspan(added.argument_size));
    const bool hasty = troubled_ && one_in(4);
    ids_.push_back(calling.call(std::move(call),
                                {.results = {&result, items.empty() ? 0 : below(2)},
                                 .timeout = std::chrono::milliseconds(hasty ? below(300) : 600'000),
                                 .repeatable = added.repeatable},
                                handler_for(xid)));
  }

  void start_callback() {
    if (!accepted_.is_open())
      return;
    auto [xid, call] = new_call(echo_arguments({below(100)}), 0);
    accepted_.call(std::move(call), {.timeout = std::chrono::minutes(10)}, handler_for(xid));
  }

  void answer_one() {
    if (held_.empty())
      return;
    std::swap(held_[below(held_.size())], held_.back());
    serve_echo(std::move(held_.back()));
    held_.pop_back();
  }

  void make_trouble(client& calling, engine& either) {
    switch (below(6)) {
    case 0:
      if (!ids_.empty())
        calling.cancel(ids_[below(ids_.size())]);
      break;
    case 1:
      network_.freeze(either);
      network_.run_for(std::chrono::milliseconds(below(one_in(4) ? 40'000 : 400)));
      network_.freeze(either, false);
      break;
    case 2:
      (one_in(2) ? accepted_ : calling.connection()).close();
      break;
    case 3:
      network_.restore_device();
      break;
    default:
      network_.inject(sim::fault(below(7)), below(30));
    }
  }

  void play(engine& client_engine, engine& server_engine) {
    const auto handler = [this](request call) { on_request(std::move(call)); };
    const server serving(server_engine, "rdma://127.0.0.1:1",
                         [&](request call) {
                           accepted_ = call.connection();
                           handler(std::move(call));
                         },
                         {.transport = any_options()});
    client calling(client_engine, serving.address(),
                   {.transport = any_options(), .any_layout = one_in(2), .on_callback = handler});

    troubled_ = !one_in(8);
    for (int turn = 0; turn < 24; ++turn) {
      if (const std::size_t pick = below(10); pick < 4)
        start_call(calling);
      else if (pick < 5)
        start_callback();
      else if (pick < 8 || !troubled_)
        answer_one();
      else
        make_trouble(calling, one_in(2) ? client_engine : server_engine);
      for (std::size_t steps = below(25); steps != 0 && network_.step();)
        --steps;
    }

    const auto all_over = [this] {
      while (!held_.empty())
        answer_one();
      return std::ranges::all_of(calls_, [](const tracked& each) { return each.completions != 0; });
    };
    expect(network_.run_until(all_over, std::chrono::minutes(5)), "a call never completed");
    network_.run();
    held_.clear();
    for (const tracked& each : calls_) {
      expect(each.completions == 1, "a call did not complete exactly once");
      expect(each.runs == 0 || each.may_have_run, "a call ran, though its error said it had not");
      expect(same_bytes(each.memory, byte_string(each.memory.size(), after_completion)),
             "memory was written after its call had completed");
    }
  }

  std::mt19937_64 random_;
  sim::network network_;
  bool troubled_ = false;
  std::string fault_;
  std::deque<tracked> calls_; ///< By XID.
  std::deque<byte_string> originals_;
  std::vector<call_id> ids_;
  std::vector<request> held_;
  connection accepted_;
};

} // namespace

TEST_CASE("no mix of calls and faults loses, repeats, corrupts or leaks anything", "[campaign]") {
  std::uint64_t first = 1;
  std::uint64_t count = 1000;
  if (const char* chosen = std::getenv("RPCRDMA_SEEDS")) // NOLINT(concurrency-mt-unsafe)
    REQUIRE((std::istringstream(chosen) >> first >> count));
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    const std::string fault = campaign_run(seed).run();
    CAPTURE(fault);
    REQUIRE(fault.empty());
  }
}

} // namespace rpcrdma::test
