// SPDX-License-Identifier: BSD-3-Clause

// Each rule of docs/requirements.md that binds the library is the tag of a case that always runs.
// The cases are in several programs, so this reads their sources. Whether a case asserts its rule
// is more than a program can tell: the page says how to make sure.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <sstream>

namespace rpcrdma::test {
namespace {

bool is_word_character(char each) {
  return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_';
}
bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0;
}

/// The length of the comment, literal, word or single character that C++ source starts with.
std::size_t token_length(std::string_view source) {
  const auto through = [&](const std::string& end) {
    const std::size_t at = source.find(end, 2);
    return at == std::string_view::npos ? source.size() : at + end.size();
  };
  if (source.starts_with("//"))
    return through("\n");
  if (source.starts_with("/*"))
    return through("*/");
  if (source.starts_with("R\""))
    return through(')' + std::string(source.substr(2, source.find('(') - 2)) + '"');

  const char first = source.front();
  std::size_t length = 1;
  if (first == '"' || first == '\'') {
    while (length < source.size() && source[length] != first)
      length += source[length] == '\\' ? 2U : 1U;
    return std::min(length + 1, source.size());
  }
  if (is_word_character(first) || first == '#')
    while (length < source.size() && (is_word_character(source[length]) ||
                                      (source[length] == '\'' && starts_with_digit(source))))
      ++length;
  return length;
}

/// Leaves out comments and white space.
std::vector<std::string_view> tokens_of(std::string_view source) {
  std::vector<std::string_view> tokens;
  while (!source.empty()) {
    const std::string_view next = source.substr(0, token_length(source));
    source.remove_prefix(next.size());
    if (!next.starts_with("//") && !next.starts_with("/*") && next != " " && next != "\n")
      tokens.push_back(next);
  }
  return tokens;
}

/// Whether the block that the tokens start with asserts something, and never skips.
bool always_asserts(std::span<const std::string_view> tokens) {
  bool asserts = false;
  int depth = 0;
  std::string_view previous;
  for (const std::string_view each : tokens) {
    depth += int(each == "{") - int(each == "}");
    if (depth == 0)
      break;
    if ((each == "skip" && previous != ".") || each == "SKIP")
      return false;
    asserts = asserts || each.starts_with("CHECK") || each.starts_with("REQUIRE");
    previous = each;
  }
  return asserts;
}

/// The tags that start with a digit, and so claim to be rules.
struct rule_tags {
  std::set<std::string> named;
  std::set<std::string> checked; ///< Those on a case that every run of its suite has to pass.

  void add_source(std::string_view source, bool is_in_suite = true) {
    const std::vector<std::string_view> tokens = tokens_of(source);
    int conditions = 0;
    for (auto at = tokens.begin(); at != tokens.end(); ++at) {
      conditions += int(at->starts_with("#if")) - int(*at == "#endif");
      if (*at != "TEST_CASE")
        continue;
      const auto body = std::find(at, tokens.end(), "{");
      std::string tags;
      for (auto each = std::find(at, body, ","); each != body; ++each)
        tags += *each;
      add_tags(tags, is_in_suite && conditions == 0 && always_asserts({body, tokens.end()}));
    }
  }

private:
  void add_tags(const std::string& tags, bool runs) {
    // Catch2 hides a case by "[.", and "[!" lets it fail or be left out.
    const bool counts =
        runs && tags.find("[.") == std::string::npos && tags.find("[!") == std::string::npos;
    std::istringstream list(tags);
    for (std::string tag; std::getline(list, tag, '[') && std::getline(list, tag, ']');) {
      if (starts_with_digit(tag))
        named.insert(tag);
      if (starts_with_digit(tag) && counts)
        checked.insert(tag);
    }
  }
};

rule_tags tags_of_all_tests() {
  rule_tags found;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(RPCRDMA_SOURCE_DIR "/tests")) {
    if (file.path().extension() != ".cpp")
      continue;
    // rpcrdma_test makes a suite of the sources in its own folder.
    const std::filesystem::path build_file = file.path().parent_path() / "CMakeLists.txt";
    found.add_source(read_file(file.path()),
                     std::filesystem::exists(build_file) &&
                         read_file(build_file).find("rpcrdma_test(") != std::string::npos);
  }
  return found;
}

/// Each rule's ID, and whether it binds the library. A row is "| ID | section | binds | rule |".
std::map<std::string, bool> rules_on_the_page() {
  std::map<std::string, bool> rules;
  std::istringstream page(read_file(RPCRDMA_SOURCE_DIR "/docs/requirements.md"));
  for (std::string line; std::getline(page, line);)
    if (line.starts_with("| ") && starts_with_digit(line.substr(2)))
      rules.emplace(line.substr(2, 7), line.find("| Application |") == std::string::npos);
  return rules;
}

} // namespace

TEST_CASE("every rule that binds the library is the tag of a case that always runs") {
  const std::map<std::string, bool> rules = rules_on_the_page();
  CHECK(rules.size() == 60 + 11 + 18 + 9 + 7);
  const rule_tags tags = tags_of_all_tests();
  for (const auto& [id, binds_library] : rules) {
    INFO("no case that always runs has the tag " << id);
    CHECK((!binds_library || tags.checked.contains(id)));
  }
  for (const std::string& tag : tags.named) {
    INFO("the tag " << tag << " is not a rule that binds the library");
    CHECK((rules.contains(tag) && rules.at(tag)));
  }
}

TEST_CASE("a tag counts only on a case that always runs and asserts") {
  rule_tags tags;
  tags.add_source(R"source(
    TEST_CASE("counts, {", "[1][other]" "[2]") { in.skip(1'000); if ('}' != '"') { } CHECK(a); }
    // TEST_CASE("in a comment", "[3]") { CHECK(a); }
    /* TEST_CASE("in a comment", "[3]") { CHECK(a); } */
    const char* text = R"x(" TEST_CASE("in a string", "[3]") { CHECK(a); })x";
    TEST_CASE("in the name or the body [3]") { CHECK(a == "\"[3]"); }
    TEST_CASE("hidden", "[.lab][4]") { CHECK(a); }
    TEST_CASE("may fail", "[5][!mayfail]") { CHECK(a); }
    TEST_CASE("may skip", "[6]") { CHECK(a); if (b) { skip("why"); } }
    TEST_CASE("asserts nothing", "[7]") { run("CHECK(a)"); }
    #if 0
    TEST_CASE("not compiled", "[8]") { CHECK(a); }
    #endif
    TEST_CASE("counts too", "[9]") { REQUIRE_FALSE(a); }
  )source");
  tags.add_source(R"(TEST_CASE("in no suite", "[10]") { CHECK(a); })", false);
  CHECK(tags.checked == std::set<std::string>{"1", "2", "9"});
  CHECK(tags.named == std::set<std::string>{"1", "2", "4", "5", "6", "7", "8", "9", "10"});
}

} // namespace rpcrdma::test
