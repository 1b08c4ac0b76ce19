// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The text of --help, in the layout of the GNU tools. CLI11's own layout shows C++ type names and
// changes between its releases. help2man, which makes the man pages from --help, needs this one.

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rpcrdma::cli {

class help_formatter final : public CLI::FormatterBase {
public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode /*mode*/) const override {
    std::string usage = "Usage: " + name + " [OPTION]...";
    std::string arguments;
    for (const CLI::Option* option : app->get_options()) {
      if (option->nonpositional())
        continue;
      std::string word = option->get_name(/*positional=*/true);
      std::ranges::transform(word, word.begin(), [](unsigned char letter) {
        return static_cast<char>(std::toupper(letter));
      });
      usage += option->get_required() ? " " + word : " [" + word + "]";
      arguments += entry("  " + word, option->get_description());
    }

    std::string commands;
    for (const CLI::App* command : app->get_subcommands({}))
      commands += entry("  " + command->get_name(), command->get_description());
    if (!commands.empty())
      usage = "Usage: " + name + " COMMAND [OPTION]...";

    std::string text = usage + "\n" + paragraph(app->get_description());
    if (!app->get_footer().empty()) // It holds the warnings, so it precedes the long lists.
      text += "\n" + paragraph(app->get_footer());
    text += section("Arguments", arguments) + section("Commands", commands);
    for (const std::string& group : app->get_groups())
      if (!group.empty()) // The empty group holds hidden options.
        text += section(group == "OPTIONS" ? "Options" : group, options_in(*app, group));
    return text;
  }

private:
  static constexpr std::size_t description_column = 30;
  static constexpr std::size_t line_width = 80;

  static std::string paragraph(const std::string& text) {
    return text.substr(0, text.find_last_not_of('\n') + 1) + "\n";
  }

  static std::string section(const std::string& heading, const std::string& entries) {
    return entries.empty() ? "" : "\n" + heading + ":\n" + entries;
  }

  /// A term, and its description wrapped in a column beside it.
  static std::string entry(std::string line, const std::string& description) {
    std::string text;
    if (line.size() + 2 > description_column)
      text = std::exchange(line, {}) + "\n";
    std::istringstream words(description);
    for (std::string word; words >> word;) {
      if (line.size() > description_column && line.size() + 1 + word.size() >= line_width)
        text += std::exchange(line, {}) + "\n";
      line.resize(std::max(line.size() + 1, description_column), ' ');
      line += word;
    }
    return text + line + "\n";
  }

  static std::string options_in(const CLI::App& app, const std::string& group) {
    std::string entries;
    for (const CLI::Option* option : app.get_options())
      if (option->nonpositional() && option->get_group() == group)
        entries += option_entry(*option);
    return entries;
  }

  static std::string option_entry(const CLI::Option& option) {
    std::vector<std::string> names;
    for (const std::string& letter : option.get_snames())
      names.push_back("-" + letter);
    for (const std::string& word : option.get_lnames())
      names.push_back("--" + word);
    std::string term =
        fmt::format("{}{}", option.get_snames().empty() ? "      " : "  ", fmt::join(names, ", "));

    std::vector<std::string> notes;
    if (option.get_required())
      notes.emplace_back("required");
    if (option.get_items_expected_max() != 0) {
      const value_kind value = read_type_name(option.get_type_name());
      term += " " + value.name;
      if (option.get_expected_max() > 1 && !term.ends_with("..."))
        term += "...";
      if (!value.allowed.empty())
        notes.push_back(value.allowed);
      if (!option.get_default_str().empty())
        notes.push_back("default: " + option.get_default_str());
    }
    for (const CLI::Option* other : option.get_excludes())
      notes.push_back("not with " + other->get_name());

    if (notes.empty())
      return entry(term, option.get_description());
    return entry(term, fmt::format("{} ({})", option.get_description(), fmt::join(notes, "; ")));
  }

  struct value_kind {
    std::string name;    ///< What stands for the value: "N".
    std::string allowed; ///< "1 to 1024", or empty.
  };

  /// CLI11 appends an option's checks to its type: "UINT:INT in [1 - 1024]", "TEXT:{read,write}".
  static value_kind read_type_name(const std::string& type) {
    if (const std::size_t set = type.find(":{"); set != std::string::npos) {
      std::string choices = type.substr(set + 2, type.find('}', set) - set - 2);
      std::ranges::replace(choices, ',', '|');
      return {choices, {}};
    }
    value_kind value{type, {}};
    if (const std::size_t range = type.find(" in ["); range != std::string::npos) {
      const std::size_t low = range + std::string_view(" in [").size();
      const std::size_t dash = type.find(" - ", low);
      value.name = type.substr(0, type.rfind(':', range));
      value.allowed = type.substr(low, dash - low) + " to " +
                      type.substr(dash + 3, type.find(']', dash) - dash - 3);
    }
    if (value.name == "UINT" || value.name == "INT")
      value.name = "N";
    else if (value.name == "FLOAT")
      value.name = "NUMBER";
    return value;
  }
};

} // namespace rpcrdma::cli
