// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/self_test.hpp"

#include "doctor/checks.hpp"
#include "doctor/key_trial.hpp"
#include "doctor/message_trial.hpp"
#include "doctor/system_facts.hpp"
#include "doctor/watched.hpp"

#include <fmt/format.h>

namespace rpcrdma::doctor {
namespace {

struct self_test_state {
  std::vector<entry> results;
  std::vector<fact> device;
  std::string doing = "starting"; ///< For the report, if it turns out to be stuck there.
};

class self_tester {
public:
  self_tester(connection_options options, machine host, watched<self_test_state>& seen)
      : options_(std::move(options)), host_(std::move(host)), seen_(&seen) {}

  void run(loopback_options where) {
    if (!open(std::move(where)))
      return;
    try_mode(registration::automatic);
    if (!has_no_device_) {
      try_mode(registration::window);
      try_mode(registration::region);
    }
    setting_.clear();
    place_->begin("closing the device");
  }

private:
  void record(entry result) {
    seen_->update([&](self_test_state& state) { state.results.push_back(std::move(result)); });
  }
  void record(verdict outcome, const char* trial, std::string_view text, std::string fix = {}) {
    record({outcome, trial, fmt::format("{}: {}", setting_, text), std::move(fix)});
  }

  void describe(const std::string& device = {}) {
    if (!on_device_)
      return;
    place_->begin("querying the device");
    auto facts = describe_device(host_, place_->address().host, device);
    seen_->update([&](self_test_state& state) { state.device = std::move(facts); });
  }

  bool open(loopback_options where) {
    on_device_ = where.address.scheme == scheme::rdma;
    where.on_step = [this, told = where.on_step](const std::string& step) {
      seen_->update([&](self_test_state& state) {
        state.doing = setting_.empty() ? step : fmt::format("{} ({})", step, setting_);
      });
      if (told)
        told(step);
    };
    where.context.log = [this, shown = where.context.log](log_level level, std::string_view line) {
      if (line.starts_with("registration auto uses") && line.find(": ") != std::string_view::npos)
        reason_ = line.substr(line.find(": ") + 2);
      if (shown)
        shown(level, line);
    };
    try {
      place_.emplace(std::move(where));
    } catch (const exception& failure) {
      if (failure.cause() == errc::bad_option)
        throw;
      return fail_address(failure.what(), "ip -brief address");
    }
    const std::string& address = place_->address().host;
    if (on_device_ && !host_.has_devices())
      return fail_address("this machine has no RDMA device; add rxe, or use iwarp://",
                          host_.add_rxe(host_.interface_of(address)));
    // Going on would make the kernel load them.
    if (on_device_ && (!host_.has_verbs() || !host_.has_rdma_cm()))
      return fail_address("rdma_ucm is not loaded", "sudo modprobe rdma_ucm");
    describe();
    try {
      place_->require_local();
    } catch (const exception& failure) {
      return fail_address(failure.what(), on_device_ ? "rpcrdma doctor" : "ip -brief address");
    }
    return true;
  }

  bool fail_address(std::string cause, std::string fix) {
    record({verdict::finding, "address", std::move(cause), std::move(fix)});
    return false;
  }

  void try_mode(registration mode) {
    connection_options options = options_;
    options.registration = mode;
    options.remote_invalidation = true;
    setting_ = to_string(mode);
    std::optional<message_trial> trial;
    if (!connect(trial, options))
      return;
    if (mode == registration::automatic)
      announce(trial->info());

    setting_ = fmt::format("{}, remote invalidation", to_string(mode));
    if (trial->info().remote_invalidation)
      try_both(trial, options);
    else
      record(verdict::skipped, "mode",
             trial->info().registration == registration::region
                 ? "a peer cannot invalidate a region's key"
                 : "the device cannot post a Send with Invalidate");

    // A connection that could not have remote invalidation is used as it is. With `auto`, it is the
    // one that the default options make.
    setting_ = fmt::format("{}, local invalidation", to_string(mode));
    options.remote_invalidation = false;
    if (trial || connect(trial, options))
      try_both(trial, options);
  }

  bool connect(std::optional<message_trial>& trial, const connection_options& options) {
    try {
      trial.emplace(*place_, options);
    } catch (const exception& failure) {
      // rdma_cm lets anyone listen on a loopback address, whether or not a device has it.
      has_no_device_ = failure.cause() == errc::no_device;
      if (has_no_device_)
        fail_address(failure.what(), "rpcrdma doctor");
      else if (failure.cause() == errc::unsupported &&
               options.registration == registration::window && picked_ != registration::window)
        record(verdict::skipped, "mode", failure.what());
      else
        record_failure("connect", options.registration, failure.cause());
    }
    return trial.has_value();
  }

  void announce(const connection_info& link) {
    picked_ = link.registration;
    describe(link.device);
    if (!on_device_)
      reason_ = "the library checks the keys itself";
    else if (picked_ == registration::window)
      reason_ = "a trial bind and invalidation have worked on it";
    record({verdict::ok, "registration",
            fmt::format("auto picks {} on {}{}{}", to_string(picked_), link.device,
                        reason_.empty() ? "" : ": ", reason_)});
  }

  /// Uses the connection up.
  void try_both(std::optional<message_trial>& trial, connection_options options) {
    // `auto` gives windows up once one has failed, so the second trial is told the first one's
    // mode.
    const registration asked = std::exchange(options.registration, trial->info().registration);
    bool has_mode = true;
    try {
      record(verdict::ok, "messages", trial->exchange_all());
    } catch (const exception& failure) {
      has_mode = !options.remote_invalidation || failure.cause() != errc::unsupported;
      if (has_mode)
        record_failure("messages", asked, failure.cause());
      else
        record(verdict::skipped, "mode", failure.what());
    }
    place_->begin("disconnecting");
    trial.reset();
    try {
      if (has_mode)
        record(verdict::ok, "dead keys", try_dead_keys(*place_, options));
    } catch (const exception& failure) {
      record_failure("dead keys", asked, failure.cause());
    }
  }

  void record_failure(const char* trial, registration mode, const error& failure) {
    const std::string cause = fmt::format("while {}: {}", place_->step(), failure.detail());
    if (mode == registration::window && picked_ == registration::region)
      record(verdict::note, trial, cause + ". auto does not pick window here");
    else
      record(verdict::finding, trial, cause,
             fix_for_trial(mode == registration::automatic ? picked_ : mode, failure));
  }

  connection_options options_;
  machine host_;
  watched<self_test_state>* seen_;
  bool on_device_ = false;
  bool has_no_device_ = false;
  registration picked_ = registration::automatic;
  std::string reason_;  ///< Why `auto` has picked its mode.
  std::string setting_; ///< The mode that is being tried, in words.
  std::optional<loopback> place_;
};

} // namespace

report self_test(const loopback_options& place, const connection_options& options,
                 const machine& host) {
  auto [state, abandoned] = watched<self_test_state>::run(
      {}, place.limit, [place, options, host](watched<self_test_state>& seen) {
        self_tester(options, host, seen).run(place);
      });
  report out{
      .checks = std::move(state.results), .facts = describe_system(host), .abandoned = abandoned};
  if (abandoned)
    out.finding("deadline",
                fmt::format("blocked for over {} ms while {}; the rest was not tried",
                            place.limit.count(), state.doing),
                "sudo dmesg --level=err,warn");
  out.facts.push_back({"options", describe_options(options, place.context)});
  out.facts.push_back({"address", place.address.to_string()});
  out.facts.insert(out.facts.end(), state.device.begin(), state.device.end());
  return out;
}

} // namespace rpcrdma::doctor
