const PLANS = { starter: 49, growth: 199 };

/** A month's bill, in dollars. */
exports.bill = (account) => PLANS[account.plan];
