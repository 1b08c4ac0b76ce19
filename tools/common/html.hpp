// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the programs' HTML pages have in common. A page has no script, and loads nothing.

#include <string>
#include <string_view>

namespace rpcrdma::cli {

/// Escapes what HTML would take for markup.
std::string html_text(const std::string& text);

/// A page up to its `<body>` tag. `title` is markup already, and `style` adds to the common CSS.
std::string html_head(std::string_view title, std::string_view style);

} // namespace rpcrdma::cli
