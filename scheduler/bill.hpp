// Turns the readings of one domain's meter into charges, where leases overlap. Amounts are nanoseconds.
//
// A meter may stand still and then jump, at the kernel's tick or at the end of a job, and may count more
// than the wall time.
#pragma once

#include <cstddef>

namespace vmcg::sched {

class Bill {
public:
    // What all the holders did since the last charge.
    struct Interval {
        double elapsed;
        double measured;
        std::size_t holders;
        bool anyone_waiting;
    };

    // As much of a reading as fits in the time for which the domain has held leases.
    double believe(double reading, double elapsed);
    // What it pays now: its measured use, and its part of the gaps if those are wide and others wait.
    double charge(double measured, const Interval& all);

private:
    double unmetered_ = 0;  // time held that no reading has claimed

    // The time for which others have waited since any holder's meter moved, and what was paid on a guess.
    double blind_ = 0;
    double prepaid_ = 0;

    // How full the device has lately been while the domain held it and others waited. There are two, so
    // that a neighbour which fills its gaps at times does not hide them at others.
    double fullness_alone_ = 0;
    double fullness_in_company_ = 0;
};

// How much of the device its holders have used lately. Even at full speed they leave small gaps, and a
// cap is a part of that speed.
class Fullness {
public:
    void observe(double measured, double elapsed);
    // The part of the device that counts as all of it: 1 unless the holders nearly fill it.
    [[nodiscard]] double full_speed() const;

private:
    double recent_ = 1;
};

}  // namespace vmcg::sched
