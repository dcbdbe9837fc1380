#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "scheduler/scheduler.hpp"

namespace vmcg::sched {

struct Domain;

// Domains in the order of a key, and of their ids where keys tie, so that replay is exact.
//
// A binary heap that can erase by id, which std::priority_queue cannot. With thousands of domains a
// std::set spends most of a decision on cache misses.
template <typename Key>
class Queue {
public:
    struct Entry {
        Key key;
        DomainId id;
        Domain* domain;
    };

    [[nodiscard]] bool empty() const { return heap_.empty(); }
    [[nodiscard]] const Entry& front() const { return heap_.front(); }

    // The id must not be in the queue.
    void insert(const Entry& entry) {
        if (entry.id >= places_.size()) {
            places_.resize(entry.id + 1, kAbsent);
        }
        heap_.push_back(entry);
        raise(heap_.size() - 1, entry);
    }

    // Does nothing if the id is not in the queue.
    void erase(DomainId id) {
        if (id >= places_.size() || places_[id] == kAbsent) {
            return;
        }
        // The hole sinks to a leaf, and the last entry rises from there, which is seldom far.
        std::size_t hole = places_[id];
        places_[id] = kAbsent;
        const Entry last = heap_.back();
        heap_.pop_back();
        if (last.id == id) {
            return;
        }
        for (std::size_t child = 2 * hole + 1; child < heap_.size(); child = 2 * hole + 1) {
            if (child + 1 < heap_.size()) {
                child += before(heap_[child + 1], heap_[child]) ? 1 : 0;
            }
            put(hole, heap_[child]);
            hole = child;
        }
        raise(hole, last);
    }

private:
    static constexpr std::uint32_t kAbsent = UINT32_MAX;

    // Without a branch, since which child goes first cannot be predicted.
    static bool before(const Entry& a, const Entry& b) {
        return (int{a.key < b.key} | (int{a.key == b.key} & int{a.id < b.id})) != 0;
    }

    void put(std::size_t place, const Entry& entry) {
        heap_[place] = entry;
        places_[entry.id] = static_cast<std::uint32_t>(place);
    }

    void raise(std::size_t hole, const Entry& entry) {
        for (; hole > 0 && before(entry, heap_[(hole - 1) / 2]); hole = (hole - 1) / 2) {
            put(hole, heap_[(hole - 1) / 2]);
        }
        put(hole, entry);
    }

    std::vector<Entry> heap_;
    std::vector<std::uint32_t> places_;  // by id
};

}  // namespace vmcg::sched
