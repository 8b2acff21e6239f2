#pragma once

#include "base/error.h"
#include "driver/driver.h"
#include "frontend/aten/call.h"
#include "graph/observer.h"

namespace supple {

/// One run of a PyTorch program on placeholders: its graph, and the branches that it took.
class Recorder {
 public:
  /// A question about sizes that the program asked and no proof could answer.
  struct Branch {
    std::string question;
    bool answer;
  };

  /// Questions in `forced` get that answer, and others get the example's. Sizes that come from
  /// data are looked up in `observed`, or else found by `run`, if there is one.
  Recorder(std::map<std::string, bool> forced, SymbolValues observed, Observer::Runner run)
      : forced_(std::move(forced)), observer_(graph_, std::move(observed), std::move(run)) {}

  /// A dimension whose entry in `symbol_names` is empty is fixed.
  aten::Tensor add_input(const std::string& name, DType dtype, const std::vector<int64_t>& example,
                         const std::vector<std::string>& symbol_names);
  /// A Python number among the arguments, which arrives as a scalar tensor.
  aten::Number add_number(const std::string& name, aten::Number example);
  aten::Tensor add_held(DType dtype, const Shape& shape, const Sizes& strides,
                        std::shared_ptr<const Data> data);
  /// A tensor that the model holds and writes to. These come after all other inputs.
  aten::Tensor add_state(const std::string& name, DType dtype, const std::vector<int64_t>& shape);

  /// All that follow take the user's source line, and put it on errors and checks.
  aten::Argument call(const std::string& op, const aten::Arguments& arguments,
                      const std::string& line);
  bool branch(Size condition, const std::string& line);
  int64_t pin(Size size, const std::string& line);
  void require(Size condition, const std::string& message, const std::string& line);

  /// These record a region by calling back, and are in `control_flow.cpp`.
  using List = aten::Argument::List;
  List cond(const aten::Argument& predicate, const std::function<List()>& then,
            const std::function<List()>& otherwise, const std::string& line);
  List while_loop(const List& initial, const std::function<aten::Argument(const List&)>& condition,
                  const std::function<List(const List&)>& body, const std::string& line);
  /// What is known without assuming anything.
  std::optional<bool> decide(Size condition) const { return current_->facts().decide(condition); }
  Size simplify(Size size) const { return current_->simplify(size); }

  void finish(const std::vector<aten::Argument>& results);

  const Graph& graph() const { return graph_; }
  std::vector<Branch> branches() const;
  const SymbolValues& observed() const { return observer_.known(); }
  void release_example() { observer_.stop(); }
  /// The numbers of the held tensors that were written to. Such a recording is not to be compiled
  /// if they outlive a call: they must be added as state instead.
  std::vector<int> written_held() const;
  /// Equal for two finished recordings only if they compute the same, and need the same of their
  /// sizes apart from the branches.
  std::string fingerprint() const;
  /// Drops the check for a branch whose answer makes no difference.
  void discharge(const std::string& question);

 private:
  struct TakenBranch : Branch {
    Size holds;
    size_t check;  // its position among the graph's
  };
  template <class Action>
  auto at(const std::string& location, Action action) {
    current_->set_location(location);
    try {
      return action();
    } catch (const CompileError& error) {
      throw CompileError("{}: {}", location, error.what());
    }
  }
  /// An argument with its tensors in the current graph.
  aten::Argument imported(const aten::Argument& argument);
  Value value_of(const aten::Argument& argument);
  void record_in(Graph& region, const std::string& line, const std::function<void()>& record);

  Graph graph_;
  Graph* current_ = &graph_;  // or the region that is being recorded
  /// Placeholders may outlive a region that failed.
  std::vector<std::shared_ptr<void>> regions_;
  std::map<std::string, bool> forced_;
  std::vector<TakenBranch> branches_;
  Observer observer_;
  /// Each with the value that it began with.
  std::vector<std::pair<Value, aten::Tensor>> inputs_, held_, read_only_;
};

}  // namespace supple
