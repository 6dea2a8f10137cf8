#include <fmt/format.h>
#include <yaml-cpp/anchor.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <span>
#include <sstream>

#include "sim/core/units.hpp"
#include "sim/input/document.hpp"

namespace verbstorm::input {
namespace {

// Names what yaml-cpp would misread or explain badly. It also reads ahead without limit inside brackets, and
// trips over a tab before a line's first word even where YAML allows one, so those become spaces.
std::string screened(const std::string& text) {
  if (std::ranges::count_if(text, [](char byte) { return byte == '[' || byte == '{'; }) >
      std::ptrdiff_t{max_values})
    throw InputError({}, fmt::format("more than {} values; split the file", max_values));
  std::istringstream lines(text);
  std::string result;
  int number = 0;
  for (std::string line; std::getline(lines, line); result += line + '\n') {
    const auto refuse = [at = ++number](std::size_t column, const char* why) {
      throw InputError({at, static_cast<int>(column) + 1}, why);
    };
    const auto control =
        std::ranges::find_if(line, [](unsigned char byte) { return byte < ' ' && byte != '\t'; });
    if (control != line.end())
      refuse(static_cast<std::size_t>(control - line.begin()),
             "a control character; save this as a text file in UTF-8");
    if (line.starts_with("```")) refuse(0, "a Markdown fence; remove this line and its partner");
    const std::size_t first = line.find_first_not_of(" \t");
    if (first != std::string::npos && line[first] != '#' && line.find('\t') < first)
      refuse(line.find('\t'), "a tab cannot indent YAML; use spaces");
    std::ranges::replace(std::span(line).first(std::min(line.find_first_not_of(" \t-"), line.size())), '\t',
                         ' ');
  }
  return result;
}

Position position_of(const YAML::Mark& mark) {
  return {std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1};
}

class Builder final : public YAML::EventHandler {
 public:
  Node root;

  [[nodiscard]] Position innermost() const {
    return open_.empty() ? Position{} : open_.back().first.position;
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.position = position_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const bool plain = tag == "?";  // yaml-cpp leaves tabs at the end of those.
    add({.kind = Node::Kind::scalar,
         .text = std::string(plain ? trim(value) : value),
         .position = position_of(mark)},
        anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      throw InputError(position_of(mark), "an alias cannot stand inside its anchor");
    charge_copy(found->second, open_.size(), position_of(mark));
    add(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(Node::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(Node::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

 private:
  void begin(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(open_.size() + 1, position_of(mark));
    open_.push_back({{.kind = kind, .position = position_of(mark)}, anchor});
  }

  void end() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    add(std::move(node), anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    charge(node, node.position);
    if (anchor != YAML::NullAnchor) {
      charge_copy(node, 0, node.position);
      anchors_[anchor] = node;
    }
    if (!open_.empty()) {
      open_.back().first.items.push_back(std::move(node));
    } else if (root.kind == Node::Kind::nothing) {
      root = std::move(node);
    } else if (node.kind != Node::Kind::nothing) {
      throw InputError(node.position,
                       "a second YAML document; check the indentation, or give each its own file");
    }
  }

  static void check_depth(std::size_t depth, Position position) {
    if (depth <= max_nesting) return;
    throw InputError(position,
                     fmt::format("nested more than {} deep; look for a missing bracket", max_nesting));
  }

  void charge(const Node& node, Position position) {
    bytes_ += node.text.size();
    if (++values_ <= max_values && bytes_ <= 4 * max_file_bytes) return;
    throw InputError(position, fmt::format("more than {} values or {} MiB of text, with aliases expanded; "
                                           "split the file, or in a scenario use 'repeat'",
                                           max_values, 4 * max_file_bytes >> 20));
  }

  void charge_copy(const Node& node, std::size_t depth, Position position) {
    check_depth(depth, position);
    charge(node, position);
    for (const Node& item : node.items) charge_copy(item, depth + 1, position);
  }

  std::vector<std::pair<Node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

std::string explain(const std::string& message) {
  if (message == YAML::ErrorMsg::MAP_VALUE) {
    return "a colon cannot stand here; check the indentation, or put the text in quotes";
  }
  if (message == YAML::ErrorMsg::END_OF_MAP || message == YAML::ErrorMsg::END_OF_SEQ) {
    return "this does not line up with the lines before it; check the indentation";
  }
  return message + "; check the quotes, brackets and indentation";
}

}  // namespace

BadInput InputError::in(const std::string& file_name) const {
  return BadInput(fmt::format("{}:{}:{}: {}", file_name, position.line, position.column, what()));
}

Node parse_document(std::string_view bytes) {
  if (bytes.size() > max_file_bytes) {
    throw InputError({}, fmt::format("larger than {} MiB; split the file", max_file_bytes >> 20));
  }
  std::istringstream stream(screened(to_text(bytes)));
  Builder builder;
  try {
    YAML::Parser parser(stream);
    // Stray punctuation can yield empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == 8) throw InputError({}, "this is not one YAML document; look for a stray comma");
    }
  } catch (const YAML::Exception& error) {
    // yaml-cpp only misses a bracket where the text runs out, which may be far away.
    if (error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW)
      throw InputError(builder.innermost(), "this '{' is not closed; add the '}' or a missing comma");
    if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW)
      throw InputError(builder.innermost(), "this '[' is not closed; add the ']' or a missing comma");
    throw InputError(position_of(error.mark), explain(error.msg));
  }
  return std::move(builder.root);
}

}  // namespace verbstorm::input
