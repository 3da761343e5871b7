"""Which of COCO's 80 classes a caption names. The list is this project's own, model-written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

# Each class, then its other names. An underscore joins the words of one name.
_NAMES = """
person: man woman boy girl child kid baby toddler infant teen teenager adult lady guy gentleman
  people player skier snowboarder surfer skateboarder skater rider biker cyclist bicyclist
  motorcyclist pedestrian passenger driver worker chef officer policeman soldier student mother
  father mom dad son daughter bride groom catcher umpire spectator tourist businessman cowboy
  jockey athlete doctor firefighter fireman vendor customer shopper
bicycle: bike
car: automobile taxi cab sedan suv jeep van minivan limo limousine hatchback
motorcycle: motorbike motor_bike motor_cycle dirt_bike moped scooter
airplane: aeroplane plane air_plane jet jetliner airliner aircraft biplane seaplane
bus: minibus busses
train: locomotive tram streetcar trolley train_car rail_car cable_car
truck: lorry pickup firetruck fire_engine
boat: ship sailboat canoe kayak yacht ferry rowboat motorboat speedboat barge tugboat
traffic_light: traffic_signal stoplight stop_light
fire_hydrant: hydrant
stop_sign:
parking_meter:
bench: pew
bird: duck goose swan pigeon dove seagull gull parrot owl eagle hawk crow sparrow pelican heron
  flamingo ostrich peacock hummingbird hen rooster penguin
cat: kitten kitty feline
dog: puppy pup canine terrier poodle bulldog retriever labrador beagle pug collie chihuahua
horse: pony foal stallion mare horseback
sheep: lamb ram ewe
cow: cattle bull calf ox
elephant:
bear: grizzly panda
zebra:
giraffe:
backpack: back_pack rucksack knapsack
umbrella: parasol
handbag: hand_bag purse
tie: necktie bowtie
suitcase: suit_case luggage
frisbee:
skis: ski
snowboard: snow_board
sports_ball: ball
kite:
baseball_bat: bat
baseball_glove: baseball_mitt mitt
skateboard: skate_board
surfboard: surf_board
tennis_racket: tennis_racquet racket racquet
bottle:
wine_glass: wineglass goblet glass_of_wine glasses_of_wine
cup: mug teacup
fork:
knife:
spoon:
bowl:
banana:
apple:
sandwich: burger hamburger cheeseburger
orange: tangerine
broccoli:
carrot:
hot_dog: hotdog chili_dog corn_dog
pizza:
donut: doughnut
cake: cupcake cheesecake
chair: armchair recliner stool
couch: sofa loveseat love_seat futon
potted_plant: pottedplant houseplant house_plant
bed:
dining_table: diningtable table desk
toilet: urinal commode toilet_bowl
tv: television tvmonitor monitor
laptop: lap_top notebook_computer macbook
mouse:
remote: remote_control controller wiimote
keyboard:
cell_phone: cellphone phone smartphone iphone
microwave: microwave_oven
oven: stove stovetop toaster_oven
toaster:
sink:
refrigerator: fridge freezer
book:
clock:
vase:
scissors:
teddy_bear: teddy teddybear stuffed_bear toy_bear
hair_drier: hair_dryer hairdryer blow_dryer
toothbrush: tooth_brush
"""
# These hold a name and yet name no such object.
_NOT_NAMES = """
train_station train_track train_platform bus_stop bus_station toilet_paper ski_slope ski_lift
ski_pole ski_resort ski_gear bike_lane bike_rack mouse_pad orange_juice ball_game ball_field
at_bat to_bat jet_ski truck_bed flower_bed phone_booth tv_stand dvd_player remote_area
"""
_BEFORE_A_NOUN = frozenset(["baby", "adult", "mother", "passenger"])  # as in "a baby elephant"
_AFTER_THE_FRUIT = frozenset(["on", "in", "is", "next", "sitting", "sits", "slice", "slices"])
_PLURALS = {
    "child": "children", "goose": "geese", "knife": "knives", "mouse": "mice", "calf": "calves",
    "ox": "oxen",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Mention:
    """`tokens[start:end]` name the class `name`, spelled as COCO spells it."""

    name: str
    start: int
    end: int


def mentions(tokens: Sequence[str]) -> list[Mention]:
    """The classes that lower-case tokens name, from left to right. The longest name wins."""
    names, found, start = _classes_by_name(), [], 0
    while start < len(tokens):
        end = start + 1
        for stop in range(min(len(tokens), start + 3), start, -1):
            words = " ".join(tokens[start:stop]).replace("-", " ")
            if words in names:
                end = stop
                if names[words] and not _only_describes(words, tokens[end : end + 1]):
                    found.append(Mention(names[words], start, end))
                break
        start = end
    return found


def class_named(category: str) -> str | None:
    """COCO's spelling of a category, which some files give as `motorbike` or `tvmonitor`."""
    return _classes_by_name().get(category.strip().lower().replace("_", " ")) or None


def _only_describes(word: str, following: Sequence[str]) -> bool:
    if word == "orange":  # far more often the colour
        return bool(following) and following[0] not in _AFTER_THE_FRUIT
    return word in _BEFORE_A_NOUN and any(map(_classes_by_name().get, following))


@cache
def _classes_by_name() -> dict[str, str]:
    classes, current = {}, ""
    for word in (_NOT_NAMES + _NAMES).split():
        name = word.rstrip(":").replace("_", " ")
        if word.endswith(":"):
            current = name
        classes[name] = classes[_plural(name)] = current
    return classes


def _plural(name: str) -> str:
    if name in _PLURALS:
        return _PLURALS[name]
    if name.endswith("man"):
        return f"{name[:-3]}men"
    if name.endswith("y") and name[-2] not in "aeiou":
        return f"{name[:-1]}ies"
    return name + ("es" if name.endswith(("s", "ch", "sh", "x")) else "s")
