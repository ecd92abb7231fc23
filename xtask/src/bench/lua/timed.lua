-- The workload that is timed: a search of a grid, edit distances, matrices and a serialiser.

local Queue = {}
Queue.__index = Queue

function Queue:push(item)
    self.last = self.last + 1
    self[self.last] = item
end

function Queue:pop()
    self.first = self.first + 1
    return self[self.first]
end

local STEPS = { { 0, 1 }, { 1, 0 }, { 0, -1 }, { -1, 0 } }

local function farthest(side)
    local queue = setmetatable({ first = 0, last = 0 }, Queue)
    local seen, place = {}, { x = 1, y = 1, distance = 0 }
    local distance = 0
    while place do
        distance = place.distance
        for _, step in ipairs(STEPS) do
            local x, y = place.x + step[1], place.y + step[2]
            local key = x .. ":" .. y
            if x > 0 and y > 0 and x <= side and y <= side and x * y % 11 ~= 5 and not seen[key] then
                seen[key] = true
                queue:push({ x = x, y = y, distance = distance + 1 })
            end
        end
        place = queue:pop()
    end
    return distance
end

local function edit_distance(one, other)
    local above = {}
    for column = 0, #other do
        above[column] = column
    end
    for line = 1, #one do
        local row = { [0] = line }
        for column = 1, #other do
            local cost = one:byte(line) == other:byte(column) and 0 or 1
            row[column] = math.min(above[column] + 1, row[column - 1] + 1, above[column - 1] + cost)
        end
        above = row
    end
    return above[#other]
end

local function matrix(size, element)
    local rows = {}
    for row = 1, size do
        rows[row] = {}
        for column = 1, size do
            rows[row][column] = element(row, column)
        end
    end
    return rows
end

local function square(rows)
    return matrix(#rows, function(row, column)
        local sum = 0.0
        for index = 1, #rows do
            sum = sum + rows[row][index] * rows[index][column]
        end
        return sum
    end)
end

local function serialise(value)
    if type(value) ~= "table" then
        return tostring(value)
    end
    local parts = {}
    for key, item in pairs(value) do
        table.insert(parts, key .. "=" .. serialise(item))
    end
    return "{" .. table.concat(parts, ",") .. "}"
end

local total = 0
for turn = 1, 200 do
    local squared = square(matrix(20, function(row, column) return (row + turn) / column end))
    total = total + farthest(20) + edit_distance(("kitten"):rep(10), ("sitting"):rep(10)) + #serialise(squared)
end
print(total)
