-- The workload that is recorded: trees, a sieve, sorting, text and closures. The argument is the number of turns.

local function tree(depth)
    if depth == 0 then
        return {}
    end
    return { left = tree(depth - 1), right = tree(depth - 1) }
end

local function count_nodes(node)
    if not node.left then
        return 1
    end
    return 1 + count_nodes(node.left) + count_nodes(node.right)
end

local function count_primes(limit)
    local composite, count = {}, 0
    for number = 2, limit do
        if not composite[number] then
            count = count + 1
            for multiple = number * number, limit, number do
                composite[multiple] = true
            end
        end
    end
    return count
end

local function median(size)
    local values, seed = {}, 1
    for index = 1, size do
        seed = (seed * 1103515245 + 12345) % 2147483648
        values[index] = seed / 7
    end
    table.sort(values, function(one, other) return one < other end)
    return values[size // 2]
end

local function count_words(size)
    local words, counts, distinct = {}, {}, 0
    for index = 1, size do
        words[#words + 1] = string.format("w%d", index * index % 97) .. "x"
    end
    for word in table.concat(words, " "):gmatch("%w+") do
        if not counts[word] then
            distinct = distinct + 1
        end
        counts[word] = (counts[word] or 0) + #word:sub(2)
    end
    return distinct
end

local Account = {}
Account.__index = Account

function Account:deposit(amount)
    self.balance = self.balance * 1.0001 + amount - math.floor(amount / 3)
end

local function save(months)
    local account = setmetatable({ balance = 0.0 }, Account)
    for month = 1, months do
        local function wage() return month % 12 end
        account:deposit(wage())
    end
    return account.balance
end

local total = 0
for _ = 1, tonumber(arg[1]) do
    total = total + count_nodes(tree(9)) + count_primes(5000) + median(500) + count_words(500) + save(2000)
end
print(total)
