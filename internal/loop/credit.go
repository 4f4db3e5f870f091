package loop

import "time"

// credit is a share of the loop's time that has been earned and not yet spent.
type credit struct {
	most, mostDebt time.Duration

	left     time.Duration
	earnedAt time.Time
}

// earn adds a share of the time that has passed.
func (c *credit) earn(share float64, now time.Time) {
	elapsed := min(now.Sub(c.earnedAt), time.Minute)
	c.left = min(c.left+time.Duration(share*float64(elapsed)), c.most)
	c.earnedAt = now
}

// spend takes out the time of some work, which has just ended. That time itself earns nothing.
func (c *credit) spend(took time.Duration, now time.Time) {
	c.left = max(c.left-took, -c.mostDebt)
	c.earnedAt = now
}
