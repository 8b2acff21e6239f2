#pragma once

#include "graph/graph.h"

namespace supple {

enum class Detail : uint8_t {
  Readable,  // large constants appear as digests, and read back as zeros
  Complete,  // every constant is written out
  Meaning,   // only what decides the results: no checks and no locations
};

/// The text form, which `docs/ir.md` describes.
std::string to_text(const Graph& graph, Detail detail = Detail::Readable);

/// What to make of a constant that the text gives only as a digest.
enum class Digests : uint8_t { AsZeros, Refuse };

std::unique_ptr<Graph> parse_graph(std::string_view text, std::string source_name = "text",
                                   Digests digests = Digests::AsZeros);

}  // namespace supple
