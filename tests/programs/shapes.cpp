// A second of typical C++: virtual calls, templates, a lambda, the allocator and exceptions.
#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "burn.h"

namespace shapes {

struct Job {
    virtual ~Job() = default;
    virtual size_t run() = 0;
};

struct Sorting : Job {
    FRAME size_t run() override {
        std::map<std::string, int> counts;
        std::vector<std::string> words;
        for (int index = 0; index < 2000; index++) words.push_back(std::to_string(index * 7919 % 2003));
        std::sort(words.begin(), words.end(), [](auto &left, auto &right) { return left > right; });
        for (auto &word : words) counts[word]++;
        return counts.size();
    }
};

struct Throwing : Job {
    FRAME size_t run() override { throw std::runtime_error("expected"); }
};

FRAME void work(Job &sorting, Job &throwing) {
    while (thread_seconds() < 1) {
        sorting.run();
        for (int turn = 0; turn < 20; turn++) try {
                throwing.run();
            } catch (const std::exception &) {
            }
    }
}

}  // namespace shapes

int main() {
    shapes::work(*std::make_unique<shapes::Sorting>(), *std::make_unique<shapes::Throwing>());
    return 0;
}
