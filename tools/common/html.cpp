// SPDX-License-Identifier: BSD-3-Clause
#include "common/html.hpp"

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fmt/format.h>

namespace rpcrdma::cli {

std::string html_text(const std::string& text) {
  return boost::property_tree::xml_parser::encode_char_entities(text);
}

std::string html_head(std::string_view title, std::string_view style) {
  constexpr std::string_view start = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 1080px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; border-bottom: 1px solid #d0d7de }
table { border-collapse: collapse }
th, td { padding: .2em .5em; text-align: left; vertical-align: top }
.notice { background: #fff8c5; border-left: 4px solid #d4a72c; padding: .5em .8em })";
  return fmt::format("{}{}</style>\n<title>{}</title></head><body>\n", start, style, title);
}

} // namespace rpcrdma::cli
